"""A page is the same in every interface, and no item occurs in two of its rows."""

import json
import shutil

import pytest
from fastapi.testclient import TestClient

from itemcf_db import OptionError, Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import MAX_BODY_BYTES, Routes
from tests.helpers.cli import run_query
from tests.helpers.events import get_rows

WHERE = "year > 1980"
ROWS = [
    {"model": "pages", "items": [50], "anonymous": True, "n": 4},
    {"n": 5, "match": ["year<2010"], "exclude": [1]},
    {"n": 30},
]


@pytest.fixture(scope="module")
def path(films_original, tmp_path_factory):
    copy_path = shutil.copy(films_original, tmp_path_factory.mktemp("page"))
    with Recommender(copy_path) as recommender:
        recommender.model("pages").build(similarity="jaccard")
    return copy_path


@pytest.fixture(scope="module")
def recommender(path):
    with Recommender(path, snapshot=True) as instance:
        yield instance


@pytest.fixture(scope="module")
def http(recommender):
    routes = Routes(recommender._connection, recommender._service, "default", {"where": WHERE})
    return TestClient(create_app(routes), base_url="http://127.0.0.1")


def test_each_row_is_its_ranking_without_earlier_items(recommender):
    rankings = [
        recommender.model("pages").recommend(items=[50], n=100, engine="sql"),
        recommender.recommend(42, n=100, match="year<2010", exclude=1, engine="sql"),
        recommender.recommend(42, n=100, engine="sql"),
    ]
    excluded_item = int(rankings[0]["item_id"][0])
    listed_items = {excluded_item}
    expected = []
    for row_number, (row, ranking) in enumerate(zip(ROWS, rankings, strict=True), 1):
        items = [item for item in ranking["item_id"] if item not in listed_items][: row["n"]]
        listed_items.update(items)
        expected += [(row_number, rank, item) for rank, item in enumerate(items, 1)]
    assert items != rankings[-1]["item_id"].tolist()[: len(items)]  # The last row had duplicates to skip.
    page = recommender.recommend_page(42, ROWS, exclude=excluded_item, engine="sql")
    assert get_rows(page, "row rank item_id") == expected


@pytest.mark.slow
@pytest.mark.parametrize("why", [False, True])
def test_http_index_matches_cli_sql(cli, path, http, why):
    flags = [f"--row={json.dumps(row | {'where': WHERE})}" for row in ROWS] + ["--why"] * why
    records = cli("recommend-page", "--db", path, "--user=42", "--engine=sql", "--format=json", *flags).records()
    assert len({record["item_id"] for record in records}) == 39
    for _ in range(2):  # The second request finds every index ready.
        response = http.post("/page", json={"user": 42, "rows": ROWS, "why": why})
        assert response.headers["X-Build-Id"] == "2, 1, 1"
        lists = response.json()
        assert [{"row": number} | entry for number, entries in enumerate(lists, 1) for entry in entries] == records


@pytest.mark.slow
@pytest.mark.parametrize(
    "path_and_query", ["recommend?", "similar?item=50&", "explain?user=42&item=1&", "score?user=42&item=1&"]
)
def test_response_names_build_of_its_model(http, path_and_query):
    responses = [http.get(f"/{path_and_query}model={name}") for name in ("default", "pages") * 2]
    assert [response.headers["X-Build-Id"] for response in responses] == ["1", "2"] * 2


def test_sql_filter_reads_earlier_row(path, recommender):
    second_row = run_query(
        path,
        """
        WITH first_row AS (FROM pages.recommend(42, n := 4))
        SELECT item_id::INT FROM recommend(42, item_filter := 'item_id NOT IN (SELECT item_id FROM first_row)')
        """,
    )
    page = recommender.recommend_page(42, [{"model": "pages", "n": 4}, {}], engine="sql")
    assert get_rows(page.query("row == 2"), "item_id") == second_row


def test_empty_page_keeps_column_types(recommender):
    pages = [recommender.recommend_page(None, [{"where": where}], engine="sql") for where in ("false", "true")]
    assert pages[0].empty
    assert pages[0].dtypes.equals(pages[1].dtypes)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"rows": [{"where": "true"}]}, 400, "Row 1: There is no key 'where'"),
        ({"rows": [{"boost": {"true": 2}}]}, 400, "no key 'boost'"),
        ({"rows": [{"threads": 1}]}, 400, "no key 'threads'"),
        ({"rows": [{"n": 0}]}, 400, "Row 1: n cannot be 0"),
        ({"rows": [{}, "pages"]}, 400, "Row 2: Expected a mapping"),
        ({"rows": [{"model": "missing"}]}, 404, "no model 'missing'"),
        ({"rows": [{}] * 51}, 400, "1 to 50 rows"),
        ({"user": 42}, 400, "1 to 50 rows"),
        ({"rows": [{}], "users": 42}, 400, "Did you mean user?"),
        ({"rows": [{}], "why": "maybe"}, 400, "why cannot be"),
        ({"rows": [{}], "user": "x" * MAX_BODY_BYTES}, 400, "must not exceed"),
        ([], 400, "Expected a mapping"),
        (None, 400, "must be JSON"),
    ],
)
def test_invalid_request_error(http, body, status, message):
    response = http.post("/page", json=body)
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_invalid_row_error_in_cli_and_python(cli, path, recommender):
    cli("recommend-page", "--db", path, "--row", "n=3").assert_error("--row cannot be 'n=3'")
    cli("recommend-page", "--db", path).assert_error("1 to 50 rows")
    with pytest.raises(OptionError, match="Row 2: match refers to the column 'cost'"):
        recommender.recommend_page(42, [{}, {"match": "cost<5"}], engine="sql")
