"""The parameters and responses of the HTTP API, as its OpenAPI schema declares them.

The response models only describe: no request is validated or serialized through them.
"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from itemcf_db.options.commands import COMMAND_OPTIONS
from itemcf_db.options.rules import MAX_N, MAX_POPULARITY_SCALE, SQL_RULES, ListRules
from itemcf_db.ranking.page import MAX_PAGE_ROWS

DEFAULT_LIST_LENGTH = 10
BUILD_ID_HEADER = "X-Build-Id"


@dataclass(frozen=True)
class Parameter:
    description: str
    schema: dict[str, Any]
    required: bool = False

    @property
    def is_repeatable(self) -> bool:
        return bool(self.schema["type"] == "array")


class Recommendation(BaseModel):
    """One item of a list. `why` is present only if the request sets why=true."""

    rank: int
    item_id: str
    title: str | None
    score: float | None
    origin: Literal["cf", "hot", "repeat", "new"]
    why: str | None = None


class SimilarItem(BaseModel):
    rank: int
    item_id: str
    title: str | None
    similarity: float
    support: int


class SimilarUser(BaseModel):
    rank: int
    user_id: str
    similarity: float
    support: int


class ScorePart(BaseModel):
    """One part of a score. An item without a score has one part, with only a `reason`."""

    reason: str
    item_id: str | None
    user_id: str | None
    title: str | None
    similarity: float | None
    support: int | None
    contribution: float | None
    signal: str | None


class PairScore(BaseModel):
    """The score of one item. With signals=true, each signal of the model is one more property."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    user_id: str
    item_id: str
    score: float | None


class Assignment(BaseModel):
    variant: str


class Health(BaseModel):
    status: Literal["ok", "stale"]
    problem: str | None
    settings: str
    built_at: str = Field(description="UTC, as YYYY-MM-DD HH:MM:SS.")


class Error(BaseModel):
    detail: str


ID = {"type": "string", "minLength": 1}
ID_LIST = {"type": "array", "items": ID}
ASSIGNMENTS = {"type": "array", "items": {"type": "string", "pattern": "^.+=.+$"}}
COUNT = {"type": "integer", "minimum": 0, "maximum": MAX_N, "default": 0}
FLAG = {"type": "boolean", "default": False}
RULE_SCHEMAS: dict[str, dict[str, Any]] = {
    "exclude": ID_LIST,
    "match": {"type": "array", "items": {"type": "string", "pattern": "^.+[=<>].+$"}},
    "max_per": ASSIGNMENTS,
    "category_penalty": {"type": "number", "minimum": 0, "maximum": 1, "default": 0},
    "new": COUNT,
    "offset": COUNT,
    "repeats": COUNT,
    "popularity_scale": {"type": "number", "minimum": 0, "maximum": MAX_POPULARITY_SCALE, "default": 1},
}
PLAIN_TEXT = {"text/plain": {"schema": {"type": "string"}}}  # A refused Host header, or an unexpected exception.
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    400: {"model": Error, "description": "The request is invalid.", "content": PLAIN_TEXT},
    404: {"model": Error, "description": "The file has no such model."},
    500: {"model": Error, "description": "The fault is the server's.", "content": PLAIN_TEXT},
    503: {"model": Error, "description": "The request names no model, and the default one is not built."},
}


@dataclass(frozen=True)
class Endpoint:
    response_type: Any
    parameters: dict[str, Parameter]
    method: Literal["GET", "POST"] = "GET"  # The parameters of a POST are the properties of its JSON body.

    def describe_route(self) -> dict[str, Any]:
        """The keyword arguments that declare this endpoint to FastAPI."""
        description = "The build_id of the model that answered. A page has one for each row, separated by commas."
        build_id = {"description": description, "schema": {"type": "string"}}
        reads_model = "model" in self.parameters or "rows" in self.parameters
        request: dict[str, Any]
        if self.method == "POST":
            content = {"application/json": {"schema": _describe_object(self.parameters)}}
            request = {"requestBody": {"required": True, "content": content}}
        else:
            parameters = self.parameters.items()
            request = {"parameters": [{"name": name, "in": "query", **asdict(value)} for name, value in parameters]}
        return {
            "methods": [self.method],
            "response_model": self.response_type,
            "responses": ERROR_RESPONSES | {200: {"headers": {BUILD_ID_HEADER: build_id} if reads_model else {}}},
            "openapi_extra": request,
        }


def _describe_object(properties: dict[str, Parameter]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: value.schema | {"description": value.description} for name, value in properties.items()},
        "required": [name for name, value in properties.items() if value.required],
        "additionalProperties": False,
    }


def _describe_rules(command: str) -> dict[str, Parameter]:
    """The list rules that `command` takes, except those that hold SQL."""
    return {
        name: Parameter(option_field.metadata["help"], RULE_SCHEMAS[name])
        for name, option_field in COMMAND_OPTIONS[command].get_fields().items()
        if name in ListRules.__dataclass_fields__ and name not in SQL_RULES
    }


MODEL_NAME = {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_]{0,62}$"}
COMMON_PARAMETERS = {"model": Parameter("The name of a model in the file.", MODEL_NAME)}
LIST_PARAMETERS = {
    "n": Parameter("The length of the list.", COUNT | {"minimum": 1, "default": DEFAULT_LIST_LENGTH}),
    **COMMON_PARAMETERS,
}
REQUIRED_USER = Parameter("A user's id.", ID, required=True)
OPTIONAL_USER = Parameter("A user's id. Without user and item, the list is that of a new user.", ID)
WHY = Parameter("Add the reason for each item.", FLAG)
PAGE_ROW_PROPERTIES = {
    "items": Parameter("The items of the current visit or cart, oldest first.", ID_LIST),
    "anonymous": Parameter("Ignore the user's history in this row.", FLAG),
    **_describe_rules("recommend"),
    **LIST_PARAMETERS,
}
PAGE_ROWS = {"type": "array", "items": _describe_object(PAGE_ROW_PROPERTIES), "minItems": 1, "maxItems": MAX_PAGE_ROWS}
ENDPOINTS = {
    "recommend": Endpoint(
        list[Recommendation],
        {
            "user": OPTIONAL_USER,
            "item": Parameter("An item of the current visit or cart. Repeat it, oldest first.", ID_LIST),
            "why": WHY,
            **_describe_rules("recommend"),
            **LIST_PARAMETERS,
        },
    ),
    "page": Endpoint(
        list[list[Recommendation]],
        {
            "user": OPTIONAL_USER,
            "rows": Parameter("The rows of the page, top first.", PAGE_ROWS, required=True),
            "exclude": Parameter("The items that no row may list.", ID_LIST),
            "why": WHY,
        },
        method="POST",
    ),
    "similar": Endpoint(
        list[SimilarItem | SimilarUser],
        {
            "item": Parameter("An item's id. Exactly one of item and user is required.", ID),
            "user": Parameter("A user's id. It can be combined only with n, offset and model.", ID),
            **_describe_rules("similar"),
            **LIST_PARAMETERS,
        },
    ),
    "explain": Endpoint(
        list[ScorePart],
        {
            "user": REQUIRED_USER,
            "item": Parameter("An item's id.", ID, required=True),
            **_describe_rules("explain"),
            **COMMON_PARAMETERS,
        },
    ),
    "score": Endpoint(
        list[PairScore],
        {
            "user": REQUIRED_USER,
            "item": Parameter("An item to score. Repeat it.", ID_LIST | {"minItems": 1}, required=True),
            "signals": Parameter("Add the parts of each score.", FLAG),
            **COMMON_PARAMETERS,
        },
    ),
    "assign_variant": Endpoint(
        Assignment,
        {
            "user": REQUIRED_USER,
            "experiment": Parameter("The name of the experiment.", ID, required=True),
            "variant": Parameter(
                "A variant. Repeat it for each, always in one order.", ID_LIST | {"minItems": 2}, required=True
            ),
        },
    ),
    "health": Endpoint(Health, COMMON_PARAMETERS),
}
