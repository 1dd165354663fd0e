"""The request handlers. Each docstring is the endpoint's description in the OpenAPI schema."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from pydantic_core import from_json, to_json

from itemcf_db.catalog import models
from itemcf_db.catalog.records import parse_model_name
from itemcf_db.connections.manager import ConnectionManager
from itemcf_db.errors import ErrorCode, OptionError
from itemcf_db.evaluation import experiments
from itemcf_db.options.base import parse_option, suggest_name
from itemcf_db.options.execution import Resources
from itemcf_db.options.rules import ListRules
from itemcf_db.output.plain_rows import build_list_records, fetch_table
from itemcf_db.ranking import rows, sql_backend
from itemcf_db.ranking.page import parse_page, validate_keys
from itemcf_db.ranking.service import RecommendationService
from itemcf_db.server.schema import BUILD_ID_HEADER, DEFAULT_LIST_LENGTH, ENDPOINTS, PAGE_ROW_PROPERTIES

MAX_BODY_BYTES = 1_000_000
TRUE_WORDS = frozenset({"true", "1", "yes", "on"})
FALSE_WORDS = frozenset({"false", "0", "no", "off"})


def _pop_bool(parameters: dict[str, Any], name: str) -> bool:
    text = parameters.pop(name, "false").lower()
    if text in FALSE_WORDS:
        return False
    if text in TRUE_WORDS:
        return True
    raise OptionError(f"{name} must be true or false; got {text!r}.", code=ErrorCode.INVALID_VALUE)


def _build_response(json_body: bytes | str, *build_ids: int) -> Response:
    headers = {BUILD_ID_HEADER: ", ".join(map(str, build_ids))}
    return Response(json_body, headers=headers, media_type="application/json")


async def _read_json_body(request: Request) -> Any:
    if request.scope["query_string"]:
        raise OptionError("A POST request takes its parameters in a JSON body, and none in the query string.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise OptionError(f"The request body must not exceed {MAX_BODY_BYTES:,} bytes.")
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise OptionError(f"The request body must be JSON: {error}.", code=ErrorCode.INVALID_VALUE) from None


class Routes:
    """A list from the index is computed on the event loop. Anything that needs SQL runs on a worker thread."""

    def __init__(
        self,
        connection: ConnectionManager,
        service: RecommendationService,
        default_model: str,
        operator_rules: dict[str, Any],
    ) -> None:
        self._connection = connection
        self._service = service
        self._default_model = default_model
        self._operator_rules = operator_rules

    def _parse_request(self, request: Request, endpoint: str) -> tuple[str, dict[str, Any]]:
        """Return the model's name and the other parameters. FastAPI's parser takes ten times as long as a list."""
        declared_parameters = ENDPOINTS[endpoint].parameters
        query_string = request.scope["query_string"].decode(errors="replace")
        parameters: dict[str, Any] = {}
        for name, value in parse_qsl(query_string, keep_blank_values=True):
            if name not in declared_parameters:
                suggestion = suggest_name(name, declared_parameters)
                raise OptionError(f"There is no parameter {name!r} here.{suggestion}", code=ErrorCode.UNKNOWN_OPTION)
            if declared_parameters[name].is_repeatable:
                parameters.setdefault(name, []).append(value)
            elif name in parameters:
                raise OptionError(f"Give the parameter {name} only once.")
            else:
                parameters[name] = value
        if "model" not in parameters:
            return self._default_model, parameters
        return parse_option("model", parse_model_name, parameters.pop("model")), parameters

    async def _respond_with_lists(
        self, compute: Callable[..., Any], options: dict[str, Any], build_records: Callable[[Any], Any]
    ) -> Response:
        build_ids: list[int] = []
        result = compute(dict(options), non_blocking=True, build_ids=build_ids)
        if result is None:
            build_ids.clear()  # The first rows of a page may have been computed.
            result = await run_in_threadpool(compute, options, build_immediately=True, build_ids=build_ids)
        return _build_response(to_json(build_records(result), inf_nan_mode="null"), *build_ids)

    async def recommend(self, request: Request) -> Response:
        """The top n items for a user, for a session or cart, for both together, or for a new user."""
        model_name, parameters = self._parse_request(request, "recommend")
        why = _pop_bool(parameters, "why")
        user = parameters.pop("user", None)
        items = parameters.pop("item", None)
        list_length = parameters.pop("n", DEFAULT_LIST_LENGTH)
        compute_list = partial(self._service.recommend, model_name, user, items, list_length, why)
        build_records = partial(build_list_records, column_names=rows.get_list_columns(why))
        return await self._respond_with_lists(compute_list, parameters | self._operator_rules, build_records)

    async def page(self, request: Request) -> Response:
        """One list for each row of a page, with no item twice."""
        body = validate_keys(await _read_json_body(request), ENDPOINTS["page"].parameters)
        page = parse_page(
            body.get("user"), body.get("rows"), body.get("exclude"), body.get("why", False), PAGE_ROW_PROPERTIES
        )
        request.state.names_model = any(row.model_name for row in page.rows)

        def build_records(lists: list[list[rows.Recommendation]]) -> list[Any]:
            return [build_list_records(entries, rows.get_list_columns(page.why)) for entries in lists]

        compute_lists = partial(page.compute_lists, self._service, self._default_model)
        return await self._respond_with_lists(compute_lists, self._operator_rules, build_records)

    async def similar(self, request: Request) -> Response:
        """The items most similar to an item, or the users most similar to a user."""
        model_name, parameters = self._parse_request(request, "similar")
        user = parameters.pop("user", None)
        item = parameters.pop("item", None)
        list_length = parameters.pop("n", DEFAULT_LIST_LENGTH)
        compute_list = partial(self._service.find_similar, model_name, item, user, list_length)
        if user is None:
            parameters |= self._operator_rules
        build_records = partial(build_list_records, column_names=rows.get_neighbor_columns(user is not None))
        return await self._respond_with_lists(compute_list, parameters, build_records)

    def explain(self, request: Request) -> Response:
        """The contributions that add up to a score."""
        model_name, parameters = self._parse_request(request, "explain")
        with self._connection.use_database(Resources()) as db:
            rules = ListRules.from_options(parameters | self._operator_rules)
            model = models.require_model(db, model_name)
            query = sql_backend.build_explain_query(db, model, parameters.get("user"), parameters.get("item"), rules)
            return _build_response(fetch_table(db, query).to_json(), model.build_id)

    def score(self, request: Request) -> Response:
        """A user's ranking score for each of the given items."""
        model_name, parameters = self._parse_request(request, "score")
        signals = _pop_bool(parameters, "signals")
        with self._connection.use_database(Resources()) as db:
            model = models.require_model(db, model_name)
            query = sql_backend.build_score_query(db, model, parameters.get("user"), parameters.get("item"), signals)
            return _build_response(fetch_table(db, query).to_json(), model.build_id)

    def assign_variant(self, request: Request) -> Response:
        """The stable pseudorandom variant of a user in an experiment."""
        _, parameters = self._parse_request(request, "assign_variant")
        with self._connection.use_database(Resources()) as db:
            variant = experiments.assign_variant(
                db, parameters.get("user"), parameters.get("experiment"), parameters.get("variant")
            )
        return JSONResponse({"variant": variant})

    def health(self, request: Request) -> Response:
        """The settings and build time of the served model, and whether the snapshot is stale."""
        model_name, _ = self._parse_request(request, "health")
        with self._connection.use_database(Resources()) as db:
            model = models.require_model(db, model_name)
        snapshot = self._connection.snapshot
        problem = snapshot.refresh_error if snapshot else None
        health = {
            "status": "stale" if problem else "ok",
            "problem": problem,
            "settings": str(model.settings),
            "built_at": f"{model.built_at:%Y-%m-%d %H:%M:%S}",
        }
        return _build_response(to_json(health), model.build_id)
