"""A DuckDB client without our package gets the CLI's answers."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from itemcf_db import Recommender
from tests.helpers.cli import TIMEOUT_SECONDS, approx_row, run_query
from tests.helpers.events import approx_rows, generate_events, get_rows, insert_events, load_random_catalog
from tests.reference.list_rules import select_greedily
from tests.reference.oracle import Oracle

OLD_CLIENT = Path(sysconfig.get_path("scripts"), "duckdb")  # From duckdb-cli, in the `test` extra.
OLD_CLIENT_VERSION = "v1.4.4"
END_OF_RESULT = "END_OF_RESULT"
PYTHON_CLIENT = """
import json, sys
sys.modules["itemcf_db"] = None
import duckdb
connection = duckdb.connect("itemcf.duckdb", read_only=True)
def answer(sql):
    try:
        return connection.execute(sql).fetchall()
    except duckdb.Error as error:
        return str(error)
print(json.dumps({sql: answer(sql) for sql in json.load(sys.stdin)}, default=str))
"""
ITEM_MODEL_COMMANDS = {
    "FROM recommend(42)": "recommend --user 42",
    "FROM recommend('nobody', n := 3)": "recommend --user nobody -n 3",
    "FROM recommend(42, item_filter := 'year > 1999', exclude_items := [98])": (
        "recommend --user 42 --where 'year > 1999' --exclude 98"
    ),
    "FROM recommend(42, max_per := map {'categories': 2})": "recommend --user 42 --max-per categories=2",
    "FROM recommend(42, category_penalty := 0.5, repeats := 2)": (
        "recommend --user 42 --category-penalty 0.5 --repeats 2"
    ),
    "FROM recommend_for_items([50, 1])": "recommend --item 50 --item 1",
    "FROM similar_items(50)": "similar --item 50",
    "FROM similar_items(50, max_per := map {'categories': 2})": "similar --item 50 --max-per categories=2",
    "FROM similar_items(50, item_filter := 'year > source.year', match := map {'year<': '2010.5', 'title!=': 'Up'})": (
        "similar --item 50 --where 'year > source.year' --match 'year<2010.5' --match 'title!=Up'"
    ),
    "FROM explain_score(42, 98)": "explain --user 42 --item 98",
    "FROM predict_rating(42, 1)": "predict --user 42 --item 1",
    "FROM audience(98, n := 20, repeats := 3)": "audience --item 98 -n 20 --repeats 3",
    "SELECT rank, item_id, title, score, origin, why FROM recommend_all([42], n := 12, with_why := true) "
    "JOIN items USING (item_id) ORDER BY rank": "recommend --user 42 -n 12 --why",
}
USER_MODEL_COMMANDS = {
    "FROM recommend(42)": "recommend --user 42",
    "FROM similar_users(42)": "similar --user 42",
    "FROM predict_rating(42, 1)": "predict --user 42 --item 1",
}
PURCHASE_MODEL_COMMANDS = {
    "FROM recommend(1)": "recommend --user 1",
    "FROM recommend(1, n := 120, repeats := 3)": "recommend --user 1 -n 120 --repeats 3",
    "FROM recommend(2, repeats := 1, max_per := map {'categories': 2}, category_penalty := 0.3)": (
        "recommend --user 2 --repeats 1 --max-per categories=2 --category-penalty 0.3"
    ),
    "FROM recommend(2, visit := [5], match := map {'categories': 'X'}, exclude_items := [3], skip := 2)": (
        "recommend --user 2 --item 5 --match categories=X --exclude 3 --offset 2"
    ),
    "FROM recommend('nobody')": "recommend --user nobody",
    "FROM signals": "sql 'FROM signals'",
    "FROM hot_items": "sql 'FROM hot_items'",
}
PUBLIC_OBJECTS = """
    FROM (
        SELECT table_name AS name, 'table' AS kind, comment, database_name, schema_name FROM duckdb_tables()
        UNION ALL SELECT view_name, 'view', comment, database_name, schema_name FROM duckdb_views()
        UNION ALL SELECT function_name, 'macro', comment, database_name, schema_name FROM duckdb_functions()
    ) SELECT name, kind, comment WHERE database_name = current_database() AND schema_name = 'main'
"""


def run_client(command, input_text):
    process = subprocess.run(command, input=input_text, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, process.stderr
    return process.stdout


def query_python_client(statements):
    """Return the rows of each statement, from the installed DuckDB package."""
    results = json.loads(run_client([sys.executable, "-I", "-c", PYTHON_CLIENT], json.dumps(list(statements))))
    assert {sql: error for sql, error in results.items() if isinstance(error, str)} == {}
    return results


def install_old_client():
    """The wheel of duckdb-cli installs the program without the executable bit, so run a copy that has it."""
    executable = Path(shutil.copy(OLD_CLIENT, "old-duckdb")).resolve()
    executable.chmod(0o700)
    return executable


def query_old_client(statements):
    """Return the rows of each statement, from the oldest supported DuckDB executable."""
    script = "".join(f"{sql};\n.print {END_OF_RESULT}\n" for sql in statements)
    arguments = ["-init", os.devnull, "-bail", "-readonly", "-json", "itemcf.duckdb"]
    output = run_client([install_old_client(), *arguments], script)
    # An empty result prints nothing. Rows are read as lists, because column names can repeat.
    results = [
        json.loads(text.strip() or "[]", object_pairs_hook=lambda pairs: [value for _, value in pairs])
        for text in output.split(END_OF_RESULT)[:-1]
    ]
    return dict(zip(statements, results, strict=True))


@pytest.fixture(params=[query_python_client, query_old_client], ids=["installed", "old"])
def client(request):
    return request.param


def test_old_client_has_oldest_supported_version():
    assert run_client([install_old_client(), "-version"], "").split()[0] == OLD_CLIENT_VERSION


def assert_results_match_cli(cli, results, commands):
    for sql, arguments in commands.items():
        expected = [list(record.values()) for record in cli(*arguments, "--format", "json").records()]
        assert list(map(tuple, results[sql])) == list(map(approx_row, expected)) != [], sql


@pytest.mark.slow
@pytest.mark.parametrize(("by", "lines"), [("item", ITEM_MODEL_COMMANDS), ("user", USER_MODEL_COMMANDS)])
def test_macros_match_cli(cli, films, client, by, lines):
    cli("build", "--similarity", "balanced", "--by", by, "--k", 20).assert_success()
    assert_results_match_cli(cli, client(lines), {sql: shlex.split(line) for sql, line in lines.items()})


@pytest.mark.slow
def test_macros_match_cli_with_fitted_score(cli, fitted, client):
    assert_results_match_cli(
        cli, client(ITEM_MODEL_COMMANDS), {sql: shlex.split(line) for sql, line in ITEM_MODEL_COMMANDS.items()}
    )


@pytest.mark.slow
def test_macros_match_cli_with_repeats_and_target(cli, purchases, client):
    lines = dict(PURCHASE_MODEL_COMMANDS)
    for event in ("buy", "view"):
        item_query = (
            f"SELECT item_id FROM clicks WHERE user_id = '1' GROUP BY ALL HAVING min(event) = '{event}' ORDER BY ALL"
        )
        item = run_query(purchases, item_query)[0][0]
        lines[f"FROM explain_score(1, {item}, repeats := 1)"] = f"explain --user 1 --item {item} --repeats 1"
    results = client(lines)
    assert_results_match_cli(cli, results, {sql: shlex.split(line) for sql, line in lines.items()})
    assert "repeat" in {row[-1] for row in results["FROM recommend(1, n := 120, repeats := 3)"]}
    assert all("own events" in {row[0] for row in rows} for sql, rows in results.items() if "explain" in sql)


@pytest.mark.slow
def test_views_measures_and_metrics_match_cli(cli, fitted, client):
    statements = [
        "WITH shown AS (FROM recommendations), liked AS (SELECT user_id, item_id FROM recommendations WHERE rank = 2) "
        "FROM ranking_metrics('shown', 'liked')",
        "WITH guessed AS (SELECT *, 3 AS prediction FROM ratings) FROM rating_metrics('guessed')",
        "FROM recommendations WHERE user_id = '42' ORDER BY rank",
        "WITH few AS (SELECT 7 AS user_id) FROM recommend_all('few', repeats := 1, max_per := map {'year': 1})",
        "WITH pairs AS (FROM recommend_all(n := 2)) SELECT user_id, item_id, score, signals['trend'], "
        "signals['neighbors'] FROM score_pairs('pairs', with_signals := true) ORDER BY 1, 2",
    ]
    for name, kind, _ in run_query(fitted, PUBLIC_OBJECTS):
        if kind == "view":
            statements.append(f"SELECT count(*) FROM {name}")
        elif name.endswith("_similarity") and name not in ("ease_similarity", "two_hop_similarity"):
            statements.append(f"SELECT count(*), sum(support)::BIGINT FROM {name}() WHERE item_id = '50'")
    assert_results_match_cli(cli, client(statements), {sql: ["sql", sql] for sql in statements})


@pytest.mark.slow
def test_old_client_applies_list_rules_boosts_and_new_item_slots():
    events = generate_events(1, 420, users=50, items=70, rated=0)
    rules = {"max_per": {"categories": 2, "brand": 2}, "category_penalty": 0.2, "repeats": 1}
    select = "SELECT item_id::INT, score, origin FROM recommend"
    rules_query = f"{select}(4, max_per := map {{'categories': 2, 'brand': 2}}, category_penalty := 0.2, repeats := 1)"
    new_items_query = f"{select}(4, boost := map {{'price > 2': 3}}, new := 2, max_per := map {{'brand': 3}})"
    with Recommender("itemcf.duckdb") as recommender:
        insert_events(recommender, events)
        catalog = load_random_catalog(recommender, 1, 70)
        recommender.sql("INSERT INTO items (item_id, categories) VALUES ('900', 'W|X|Y|Z')", write=True)
        recommender.build(similarity="balanced", k=40, text_neighbors=True)
        expected_with_new_items = get_rows(recommender.sql(new_items_query))
    oracle = Oracle(events, similarity="balanced", k=40)
    expected_with_rules = select_greedily(oracle.candidates(4), oracle.repeats(4), catalog, 10, **rules)
    results = query_old_client([rules_query, new_items_query])
    assert list(map(tuple, results[rules_query])) == approx_rows(expected_with_rules)
    assert list(map(tuple, results[new_items_query])) == approx_rows(expected_with_new_items)
    assert "new" in [origin for _, _, origin in expected_with_new_items]


def test_only_commented_public_objects_are_in_main(films):
    public = run_query(films, PUBLIC_OBJECTS)
    assert [name for name, _, comment in public if not comment] == []
    assert {name for (name,) in run_query(films, "SHOW TABLES")} == {
        *("impressions", "attributed_events"),
        *("ratings", "clicks", "items", "bad_rows", "builds", "evaluations", "tuning_trials"),
        *("feedback", "co_ratings", "neighbors", "user_neighbors", "hot_items", "recommendations", "models"),
        "signals",
    }
