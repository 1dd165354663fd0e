import os
import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from fastapi.testclient import TestClient

from itemcf_db import QueryError, Recommender
from itemcf_db.ranking import sql_backend
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes
from tests.helpers.cli import TIMEOUT_SECONDS, approx_row, run_query, start_command, wait_for_command, wait_until

WHERE = "year > 1990"


@pytest.fixture(scope="module")
def http(fitted_original):
    with Recommender(fitted_original, snapshot=True) as recommender:
        yield TestClient(
            create_app(Routes(recommender._connection, recommender._service, "default", {"where": WHERE})),
            base_url="http://127.0.0.1",
        )


@pytest.mark.slow
def test_operator_boost_matches_cli(cli, films):
    boost, flags = {"year < 1990": 9, "true": 0.5}, ("--boost", "year < 1990", 9, "--boost", "true", 0.5)
    with Recommender(films, snapshot=True) as rec:
        routes = Routes(rec._connection, rec._service, "default", {"boost": boost})
        http = TestClient(create_app(routes), base_url="http://127.0.0.1")
        for command, name in (("recommend", "user"), ("similar", "item")):
            with_boost, without_boost = (
                cli(command, f"--{name}=42", *extra_flags, "--format=json").records() for extra_flags in (flags, ())
            )
            assert http.get(f"/{command}?{name}=42").json() == with_boost != without_boost
    cli("export", "neighbors", "near.csv", "-n", 10, *flags)
    exported = run_query(films, "SELECT neighbor_id::VARCHAR FROM 'near.csv' WHERE item_id = 42")
    assert exported == [(row["item_id"],) for row in with_boost]


@pytest.mark.slow
def test_new_item_slots_match_cli(cli, films):
    cli("sql", "--write", "INSERT INTO items (item_id, title) VALUES ('999', 'Star Wars: The Sequel')")
    cli("build", "--similarity", "cosine", "--text-neighbors")
    with Recommender(films, snapshot=True) as rec:
        http = TestClient(create_app(Routes(rec._connection, rec._service, "default", {})), base_url="http://127.0.0.1")
        for command in ("recommend", "similar"):
            records = cli(command, "--item=50", "--new=1", "--format=json").records()
            assert http.get(f"/{command}?item=50&new=1").json() == records
            assert records[-1]["item_id"] == "999"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "sql_arguments"),
    [
        ({}, ""),
        ({"n": 25, "exclude": ["98", "80"]}, ", n := 25, exclude_items := [98, 80]"),
        ({"max_per": ["categories=2", "year=1"]}, ", max_per := map {'categories': 2, 'year': 1}"),
        ({"category_penalty": 0.4, "exclude": ["98"]}, ", category_penalty := 0.4, exclude_items := [98]"),
        ({"match": ["categories=Sci-Fi"], "offset": 3}, ", match := map {'categories': 'Sci-Fi'}, skip := 3"),
        ({"match": ["year<2005", "categories!=Drama"]}, ", match := map {'year<': '2005', 'categories!=': 'Drama'}"),
    ],
)
@pytest.mark.parametrize(
    ("command", "subject", "macro"),
    [
        ("recommend", {"user": "42"}, "recommend(42"),
        ("recommend", {"user": "7", "repeats": 2}, "recommend(7, repeats := 2"),
        ("recommend", {"item": ["50", "1"]}, "recommend_for_items([50, 1]"),
        ("recommend", {"user": "42", "item": ["50", "1"]}, "recommend(42, visit := [50, 1]"),
        ("similar", {"item": "50"}, "similar_items(50"),
    ],
)
def test_cli_http_sql_and_python_return_same_list(cli, fitted, http, command, subject, macro, rules, sql_arguments):
    parameters = subject | rules
    flags = [
        f"--{name.replace('_', '-')}={entry}"
        for name, value in parameters.items()
        for entry in (value if isinstance(value, list) else [value])
    ]
    records = cli(command, *flags, "--where", WHERE, "--format", "json").records()
    assert http.get(f"/{command}", params=parameters).json() == records != []
    rows = [pytest.approx(tuple(record.values())) for record in records]
    assert run_query(fitted, f"FROM {macro}, item_filter := '{WHERE}'{sql_arguments})") == rows
    if isinstance(parameters.get("item"), list):
        parameters["items"] = parameters.pop("item")
    with Recommender(fitted, read_only=True) as recommender:
        frame = getattr(recommender, command)(where=WHERE, **parameters)
    assert list(frame.astype({"item_id": str}).itertuples(index=False, name=None)) == rows


@pytest.mark.slow
def test_server_matches_sql_with_repeats_and_target(purchases):
    expected = run_query(purchases, "FROM recommend(1, n := 120, repeats := 3)")
    with Recommender(purchases, snapshot=True) as recommender:
        routes = Routes(recommender._connection, recommender._service, "default", {})
        http = TestClient(create_app(routes), base_url="http://127.0.0.1")
        recommendations = http.get("/recommend?user=1&n=120&repeats=3").json()
        assert [tuple(row.values()) for row in recommendations] == list(map(approx_row, expected))
        for origin in ("repeat", "cf"):
            row = next(row for row in recommendations if row["origin"] == origin)
            parts = http.get(f"/explain?user=1&item={row['item_id']}&repeats=3").json()
            assert sum(part["contribution"] for part in parts) == pytest.approx(row["score"], rel=1e-5)
        assert "--target buy" in http.get("/health").text


@pytest.mark.slow
def test_explain_sums_to_score(http):
    (best,) = http.get("/recommend?user=42&n=1").json()
    parts = http.get(f"/explain?user=42&item={best['item_id']}").json()
    assert sum(part["contribution"] for part in parts) == pytest.approx(best["score"], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/recommend?popularity_scale=-1", "popularity_scale"),
        ("/similar?item=1&item=2", "only once"),
        ("/recommend?user=1&n=1&n=2", "only once"),
        ("/recommend?user=1&match=brand=x", "lacks"),
        ("/recommend?user=1&model=pages", "no model"),
        ("/recommend?user=1&why=maybe", "why"),
        ("/recommend?user=", "empty"),
        ("/recommend?user=1&n=0", "n cannot"),
        ("/recommend?user=1&n=99999999", "10,000"),
        ("/recommend?user=1&repeats=-1", "repeats"),
        ("/recommend?user=1&category_penalty=nan", "penalty"),
        ("/recommend?user=1&max_per=brand=1", "brand"),
        ("/recommend?user=1&max_per=(SELECT 1)=1", "lacks"),
        ("/recommend?user=1&where=true", "where"),
        ("/recommend?user=1&boost=true", "boost"),
        ("/recommend?user=1&item_filter=true", "item_filter"),
        ("/similar?user=1", "--by user"),
        ("/explain?user=1", "item"),
        ("/sql?query=SELECT 1", "Not Found"),
    ],
)
def test_bad_request_error_names_cause(http, address, cause):
    response = http.get(address)
    assert 400 <= response.status_code < 500
    assert cause in response.text


@pytest.mark.slow
def test_internal_error_returns_500(http, monkeypatch):
    def raise_query_error(*_):
        raise QueryError("a damaged block")

    monkeypatch.setattr(sql_backend, "fetch_recommendations", raise_query_error)
    assert http.get("/recommend?user=1&why=true").status_code == 500


@pytest.mark.slow
def test_match_value_is_not_executed_as_sql(http):
    for text in ("x' OR true OR '", '") OR true --', "{}", "a\\"):
        assert http.get("/recommend", params={"user": "42", "match": f"title={text}"}).json() == []


@pytest.mark.slow
def test_ids_are_not_executed_as_sql(http):
    for text in ("42' OR '1' = '1", "' || error('ran') || '", "a\0b"):
        rows = http.get("/recommend", params={"user": text, "exclude": text, "why": True}).json()
        assert [row["origin"] for row in rows] == ["hot"] * 10
        assert http.get("/similar", params={"item": text}).json() == []


@pytest.mark.slow
def test_api_is_read_only_and_checks_host(http):
    assert set(http.get("/openapi.json").json()["paths"]) == {
        "/recommend",
        "/page",
        "/similar",
        "/explain",
        "/score",
        "/assign_variant",
        "/health",
    }
    assert http.post("/recommend?user=1").status_code == 405
    assert http.get("/health", headers={"host": "shop.example"}).status_code == 400


@pytest.mark.slow
def test_running_server_follows_load_build_and_rollback(cli, small, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    Path("more.csv").write_text("user,item\nu6,A\nu6,Z\n")
    server = start_command("serve", "--port", 0, env=os.environ | {"TMPDIR": str(scratch)})
    done = threading.Event()
    try:
        address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        with (
            httpx2.Client(base_url=address, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
            ThreadPoolExecutor() as pool,
        ):

            def request_until_done():
                codes = []
                while len(codes) < 1000 and not done.wait(0.02):
                    codes.append(client.get("/recommend?user=u1").status_code)
                return codes

            assert "Z" not in client.get("/recommend?user=u1").text
            clients = [pool.submit(request_until_done) for _ in range(2)]
            try:
                for line in ("load clicks more.csv", "build --similarity jaccard"):
                    cli(*shlex.split(line)).assert_success()
                wait_until(lambda: done.wait(0.1) or "jaccard" in client.get("/health").text)
            finally:
                done.set()
            assert {code for future in clients for code in future.result()} == {200}
            expected = cli("recommend", "--user", "u1", "--format", "json").records()
            response = client.get("/recommend?user=u1")
            assert (response.json(), response.headers["X-Build-Id"]) == (expected, "2")

            cli("models", "--rollback", "default").assert_success()
            wait_until(lambda: client.get("/health").headers["X-Build-Id"] == "1")
            response = client.get("/recommend?user=u1")
            assert (response.headers["X-Build-Id"], "Z" in response.text) == ("1", False)
    finally:
        server.terminate()
        result = wait_for_command(server)
    assert (result.code, result.err) == (0, "")
    assert not list(scratch.iterdir())


def test_failing_operator_rule_returns_500(films):
    with Recommender(films, snapshot=True) as recommender:
        routes = Routes(recommender._connection, recommender._service, "default", {"where": "missing_column"})
        response = TestClient(create_app(routes), base_url="http://127.0.0.1").get("/recommend?user=42")
    assert response.status_code == 500
    assert "--where" in response.text
