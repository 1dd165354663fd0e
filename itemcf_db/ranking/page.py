"""A page: several lists for one user, where each list excludes the items of the lists above it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from itemcf_db.catalog.records import parse_model_name
from itemcf_db.errors import ErrorCode, OptionError
from itemcf_db.messages import Option
from itemcf_db.options.base import parse_option, suggest_name
from itemcf_db.options.parsers import parse_bool, parse_id, parse_ids
from itemcf_db.options.rules import ListRules
from itemcf_db.ranking.rows import Recommendation
from itemcf_db.ranking.service import RecommendationService

MAX_PAGE_ROWS = 50
DEFAULT_ROW_LENGTH = 10
ROW_KEYS = ("model", "items", "anonymous", "n", *(rule.name for rule in fields(ListRules)))


@dataclass(frozen=True)
class PageRow:
    model_name: str | None
    session_items: Any
    is_anonymous: bool
    length: Any
    excluded_items: tuple[str, ...]
    rules: dict[str, Any]  # Without `exclude`. The service parses these, the length and the session.


@dataclass(frozen=True)
class Page:
    user_id: str | None
    rows: list[PageRow]
    excluded_items: tuple[str, ...]
    why: bool

    def compute_lists(
        self, service: RecommendationService, default_model: str, options: Mapping[str, Any], **service_arguments: Any
    ) -> list[list[Recommendation]] | None:
        """Return one list for each row, or None if the service does so for any. `options` apply to every row."""
        excluded_items = list(self.excluded_items)
        lists = []
        for row_number, row in enumerate(self.rows, 1):
            with _name_row_in_errors(row_number):
                recommendations = service.recommend(
                    row.model_name or default_model,
                    None if row.is_anonymous else self.user_id,
                    row.session_items,
                    row.length,
                    self.why,
                    {**row.rules, **options, "exclude": [*excluded_items, *row.excluded_items]},
                    **service_arguments,
                )
            if recommendations is None:
                return None
            lists.append(recommendations)
            excluded_items += (str(recommendation.item_id) for recommendation in recommendations)
        return lists


def parse_page(user: Any, rows: Any, exclude: Any, why: Any, row_keys: Collection[str] = ROW_KEYS) -> Page:
    """Parse the arguments of a page. Each of `rows` is a mapping that may have only `row_keys`."""
    if isinstance(rows, str) or not isinstance(rows, Sequence) or not 1 <= len(rows) <= MAX_PAGE_ROWS:
        raise OptionError(f"A page requires a list of 1 to {MAX_PAGE_ROWS} rows.", code=ErrorCode.INVALID_VALUE)
    page_rows = []
    for row_number, row in enumerate(rows, 1):
        with _name_row_in_errors(row_number):
            page_rows.append(_parse_row(row, row_keys))
    return Page(
        user_id=None if user is None else parse_option("user", parse_id, user),
        rows=page_rows,
        excluded_items=() if exclude is None else parse_option("exclude", parse_ids, exclude),
        why=parse_option("why", parse_bool, why),
    )


def validate_keys(mapping: Any, known_keys: Collection[str]) -> dict[str, Any]:
    """Return the entries of `mapping` that are not None, or raise `OptionError` if a key is not in `known_keys`."""
    if not isinstance(mapping, Mapping):
        raise OptionError(
            f"Expected a mapping with any of the keys {', '.join(known_keys)}; got {type(mapping).__name__}.",
            code=ErrorCode.INVALID_VALUE,
        )
    for key in mapping:
        if key not in known_keys:
            suggestion = suggest_name(str(key), known_keys)
            raise OptionError(f"There is no key {key!r} here.{suggestion}", code=ErrorCode.UNKNOWN_OPTION)
    return {key: value for key, value in mapping.items() if value is not None}


def _parse_row(row: Any, row_keys: Collection[str]) -> PageRow:
    entries = validate_keys(row, row_keys)
    return PageRow(
        model_name=parse_option("model", parse_model_name, entries.pop("model")) if "model" in entries else None,
        session_items=entries.pop("items", None),
        is_anonymous=parse_option(Option("anonymous", flag="anonymous"), parse_bool, entries.pop("anonymous", False)),
        length=entries.pop("n", DEFAULT_ROW_LENGTH),
        excluded_items=parse_option("exclude", parse_ids, entries.pop("exclude", ())),
        rules=entries,
    )


@contextmanager
def _name_row_in_errors(row_number: int) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise OptionError(t"Row {row_number}: {error}", code=error.code) from error
