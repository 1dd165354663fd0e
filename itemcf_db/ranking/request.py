"""The parsed options of a request for one list. Parsing takes longer than ranking, so the result is cached."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from itemcf_db.options.commands import COMMAND_OPTIONS, validate_option_names
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.rules import ListRules

MAX_CACHED_REQUESTS = 4096


@dataclass(frozen=True)
class Request:
    rules: ListRules  # Without `exclude`, which differs from call to call.
    run_options: RunOptions
    rule_key: str  # Requests with the same key share the rule arrays of the serving index.


class RequestCache:
    """Parses each distinct set of options once."""

    def __init__(self, default_options: Mapping[str, Any]) -> None:
        self._default_options = default_options
        self._requests: dict[str, Request] = {}

    def get_request(self, options: Mapping[str, Any]) -> Request:
        cache_key = repr(options) if options else ""
        if request := self._requests.get(cache_key):
            return request
        request = self._parse_options(options)
        if len(self._requests) >= MAX_CACHED_REQUESTS:
            self._requests = {}
        if "..." not in cache_key:  # The repr of a long array omits values, so it is not a unique key.
            self._requests[cache_key] = request
        return request

    def _parse_options(self, options: Mapping[str, Any]) -> Request:
        validate_option_names(options, COMMAND_OPTIONS["recommend"])
        rules = ListRules.from_options(options)
        run = RunOptions.from_options({**self._default_options, **RunOptions.select_options(options)})
        rule_key = repr(
            (rules.where, rules.boost, rules.match, rules.max_per, rules.category_penalty, rules.popularity_scale)
        )
        return Request(rules, run, rule_key)
