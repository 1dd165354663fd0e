"""The OpenAPI schema describes what the server accepts and returns."""

import shutil
from importlib.metadata import version

import pytest
from fastapi.testclient import TestClient

from itemcf_db import Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes

PYTHON_TYPES = {
    "null": (type(None),),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}
VALID_PARAMETERS = {
    "/recommend": {"user": "42"},
    "/similar": {"item": "50"},
    "/explain": {"user": "42", "item": "98"},
    "/score": {"user": "42", "item": "98"},
    "/assign_variant": {"user": "42", "experiment": "home", "variant": ["a", "b"]},
    "/health": {},
}


@pytest.fixture(scope="module")
def client(films_original, tmp_path_factory):
    path = shutil.copy(films_original, tmp_path_factory.mktemp("openapi"))
    with Recommender(path) as recommender:
        recommender.build(similarity="cosine", k=10, text_neighbors=True)
        recommender.model("users").build(similarity="cosine", by="user", k=5)
    with Recommender(path, snapshot=True, engine="sql") as recommender:
        routes = Routes(recommender._connection, recommender._service, "default", {})
        yield TestClient(create_app(routes), base_url="http://127.0.0.1")


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def matches_schema(value, schema, document):
    """Stricter than JSON Schema: an empty schema and an undeclared property are both rejected."""
    if "$ref" in schema:
        return matches_schema(value, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    if "anyOf" in schema:
        return any(matches_schema(value, option, document) for option in schema["anyOf"])
    if type(value) not in PYTHON_TYPES.get(schema.get("type"), ()) or value not in schema.get("enum", [value]):
        return False
    if isinstance(value, list):
        return all(matches_schema(element, schema["items"], document) for element in value)
    if isinstance(value, dict):
        return value.keys() >= set(schema["required"]) and all(
            matches_schema(field, schema["properties"].get(name, schema.get("additionalProperties", {})), document)
            for name, field in value.items()
        )
    return True


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/recommend?user=42&repeats=1&new=1", 200),
        ("/recommend?user=nobody&why=true", 200),
        ("/similar?item=50", 200),
        ("/similar?user=42&model=users", 200),
        ("/explain?user=42&item=98", 200),
        ("/explain?user=42&item=98&exclude=98", 200),
        ("/explain?user=42&item=98&model=users", 200),
        ("/score?user=42&item=98&item=unknown&signals=true", 200),
        ("/assign_variant?user=42&experiment=home&variant=a&variant=b", 200),
        ("/health", 200),
        ("/recommend?n=0", 400),
        ("/recommend?user=42&match=year=recent", 400),
        ("/health?model=missing", 404),
    ],
)
def test_response_matches_schema(client, document, url, status):
    response = client.get(url)
    content = document["paths"][url.partition("?")[0]]["get"]["responses"][str(status)]["content"]
    assert response.status_code == status
    assert response.json()
    assert matches_schema(response.json(), content[response.headers["content-type"]]["schema"], document)


@pytest.mark.slow
@pytest.mark.parametrize(("path", "valid"), VALID_PARAMETERS.items())
def test_parameter_bounds_types_and_defaults_match_server(client, document, path, valid):
    default_body = client.get(path, params=valid).json()
    for parameter in document["paths"][path]["get"]["parameters"]:
        name, schema = parameter["name"], parameter["schema"]
        assert ("items" in schema) == (schema["type"] == "array")
        if "default" in schema:
            assert client.get(path, params=valid | {name: schema["default"]}).json() == default_body
        if schema["type"] in ("integer", "number"):
            low, high = schema["minimum"], schema["maximum"]
            expected = {low - 1: 400, low: 200, high: 200, high + 1: 400}
            expected[low + 0.5] = 400 if schema["type"] == "integer" else 200
            assert {value: client.get(path, params=valid | {name: value}).status_code for value in expected} == expected


@pytest.mark.parametrize(("path", "valid"), VALID_PARAMETERS.items())
def test_required_parameters_match_server(client, document, path, valid):
    required = {entry["name"] for entry in document["paths"][path]["get"]["parameters"] if entry["required"]}
    assert required == (set() if path in ("/recommend", "/similar") else valid.keys())
    for missing in required:
        assert client.get(path, params={name: valid[name] for name in valid.keys() - {missing}}).status_code == 400


def test_schema_has_package_version_and_operation_ids(document):
    assert document["info"]["version"] == version("itemcf-db")
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert {f"/{operation['operationId']}" for operation in operations} == {*VALID_PARAMETERS, "/page"}


def test_page_request_and_response_match_schema(client, document):
    operation = document["paths"]["/page"]["post"]
    body = {"user": "42", "rows": [{"items": ["50"], "match": ["year<2000"], "n": 2}, {"model": "users"}]}
    assert matches_schema(body, operation["requestBody"]["content"]["application/json"]["schema"], document)
    lists = client.post("/page", json=body).json()
    assert list(map(len, lists)) == [2, 10]
    assert matches_schema(lists, operation["responses"]["200"]["content"]["application/json"]["schema"], document)
