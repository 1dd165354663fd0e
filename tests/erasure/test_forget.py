"""After `forget`, no file of itemcf-db contains the id, and all other data is unchanged."""

import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from itemcf_db import CheckError, Recommender, StorageError
from tests.helpers.cli import digest_tables, run_query, start_command, wait_for_command, wait_for_log
from tests.helpers.events import events_to_frame, generate_events, generate_shop_events

ANN = "ann@example.com"
USER_OBJECTS = """
    CREATE TABLE shops (id INT PRIMARY KEY, twice INT AS (id * 2));
    CREATE TABLE aisles (shop INT REFERENCES shops (id));
    INSERT INTO shops VALUES (1); INSERT INTO aisles VALUES (1); COMMENT ON TABLE shops IS 'ours';
    CREATE SEQUENCE tickets; SELECT nextval('tickets'); CREATE MACRO thrice(x) AS x * 3;
    CREATE INDEX by_shop ON aisles (shop); CREATE VIEW sizes AS SELECT count(*) FROM aisles
"""
USER_OBJECTS_QUERY = """
    SELECT thrice(twice), (FROM sizes), nextval('tickets'), (SELECT index_name FROM duckdb_indexes()),
    (SELECT comment FROM duckdb_tables() WHERE table_name = 'shops')
    FROM shops
"""


def find_files_containing(directory, text=ANN):
    return [path.name for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture
def shop(small):
    clicks_path = Path(f"{ANN}.jsonl")
    clicks_path.write_text(
        f'{{"user": "{ANN}", "item": "A"}}\n{{"user": "{ANN}", "item": "D"}}\n{{"user": "{ANN}", "it\n'
    )
    with Recommender(small) as recommender:
        recommender.load_clicks(clicks_path, skip_bad_rows=True)
        recommender.sql(
            f"""{USER_OBJECTS}; ALTER TABLE items ADD note VARCHAR; ALTER TABLE items ADD seen_by VARCHAR[];
            INSERT INTO items
            VALUES ('A', 'Pen', NULL, '{ANN}', ['{ANN}']), ('B', 'Ink', NULL, 'for {ANN} {ANN}', [])""",
            write=True,
        )
        recommender.build()
    clicks_path.unlink()
    small.chmod(0o640)
    assert find_files_containing(small.parent) == [small.name]
    return small


@pytest.mark.slow
def test_forget_removes_id_from_file_bytes_and_keeps_other_data(shop):
    version_query = "SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL"
    original_version = run_query(shop, version_query)
    with (
        Recommender(shop) as recommender,
        Recommender(shop) as second_recommender,
        duckdb.connect(shop) as user_connection,
    ):
        assert recommender.forget(ANN) == 3
        assert find_files_containing(shop.parent) == []
        wait_for_command(start_command("info")).assert_error("in use")
        assert user_connection.execute(USER_OBJECTS_QUERY).fetchall() == [(6, 1, 2, "by_shop", "ours")]
        second_recommender.sql("INSERT INTO clicks (user_id, item_id) VALUES ('u1', 'C')", write=True)
        assert "C" not in recommender.recommend("u1")["item_id"].tolist()
    assert run_query(shop, "SELECT title, note FROM items ORDER BY item_id") == [
        ("Pen", None),
        ("Ink", "for [forgotten] [forgotten]"),
    ]
    assert run_query(shop, "SELECT count(*) FROM clicks") == [(10,)]
    assert run_query(shop, version_query) == original_version
    assert stat.S_IMODE(shop.stat().st_mode) == 0o640
    assert [path.name for path in shop.parent.iterdir()] == [shop.name]


@pytest.mark.slow
def test_forget_matches_fitted_model_built_without_user(cli, purchases):
    queries = ("FROM signals", "FROM hot_items", "FROM neighbors ORDER BY ALL", "FROM recommend(1, repeats := 2)")
    expected_results = [run_query(purchases, sql) for sql in queries]
    ann_clicks = f"SELECT '{ANN}' AS user_id, item_id, event, clicked_at FROM clicks WHERE user_id IN ('1', '2', '3')"
    cli("load", "clicks", "--query", ann_clicks).assert_success()
    cli("build").assert_success()
    assert all(run_query(purchases, sql) != rows for sql, rows in zip(queries, expected_results, strict=True))
    cli("forget", "--user", ANN).assert_success()
    assert find_files_containing(purchases.parent) == []
    assert [run_query(purchases, sql) for sql in queries] == expected_results


@pytest.mark.slow
def test_rewrite_keeps_user_triggers():
    schema_sql = """CREATE TABLE orders (id INT); CREATE TABLE audit (id INT);
        CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH STATEMENT INSERT INTO audit VALUES (0);"""
    run_query("user.duckdb", f"{schema_sql} INSERT INTO orders VALUES (1)", write=True)
    with Recommender("user.duckdb") as recommender:
        recommender.forget(ANN)
    assert run_query("user.duckdb", "INSERT INTO orders VALUES (2); SELECT count(*) FROM audit", write=True) == [(2,)]


def test_short_id_is_cleared_only_from_user_columns(small):
    with Recommender(small) as recommender:
        recommender.sql(
            """INSERT INTO clicks (user_id, item_id) VALUES ('7', 'A'), ('8', 'B');
            ALTER TABLE items ADD pack INT; ALTER TABLE items ADD "Customer ID" DOUBLE; ALTER TABLE items ADD who INT;
            INSERT INTO items VALUES ('A', '7', NULL, 7, 7, 7), ('B', 'Ink', NULL, 12, 8, 8)""",
            write=True,
        )
        recommender.forget(7)
    assert run_query(small, "FROM items ORDER BY 1") == [("A", "7", None, 7, None, None), ("B", "Ink", None, 12, 8, 8)]


@pytest.mark.slow
def test_open_transaction_blocks_rewrite_without_data_loss(shop):
    with Recommender(shop) as recommender, duckdb.connect(shop) as user_connection:
        for _ in range(2):  # The second time, no row is left to delete.
            user_connection.execute("BEGIN; FROM shops").fetchall()
            with pytest.raises(StorageError, match=r"open transaction.* run `forget\(\)` again"):
                recommender.forget(ANN)
            user_connection.execute("INSERT INTO aisles VALUES (1); COMMIT")
        recommender.forget(ANN)
        assert find_files_containing(shop.parent) == []
    assert run_query(shop, "FROM sizes") == [(3,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "logged_statement", ["DELETE FROM clicks", "SQL COMMIT", "COPY FROM DATABASE", "USE cf_placeholder"]
)
def test_killed_forget_is_atomic_and_second_run_completes(cli, shop, tmp_path_factory, logged_statement):
    other_directory = tmp_path_factory.mktemp("other_directory")
    original_digests = digest_tables(shop)
    completed_path = shutil.copy(shop, other_directory)
    cli("forget", "--user", ANN, "--db", completed_path).assert_success()
    process = start_command("forget", "--user", ANN, "--log-file", other_directory / "run.log")
    wait_for_log(process, other_directory / "run.log", logged_statement)
    process.kill()
    wait_for_command(process)
    # The event tables change in one transaction, and each model in another.
    for schema in ("main.", "cf_model."):
        states = (digest_tables(shop), original_digests, digest_tables(completed_path))
        counts = [[row[:2] for row in state if row[0].startswith(schema)] for state in states]
        assert counts[0] in counts[1:]
    cli("forget", "--user", ANN).assert_success()
    assert find_files_containing(shop.parent) == []


def load_ratings_with_ann(recommender):
    ratings = events_to_frame(generate_events(1, 600, 30, 20)).astype({"user_id": str}).replace({"user_id": {"3": ANN}})
    recommender.load_ratings(ratings)


@pytest.mark.slow
def test_forget_rebuilds_each_model_from_its_stored_events():
    with Recommender("shop.duckdb") as recommender, Recommender() as expected:
        load_ratings_with_ann(recommender)
        load_ratings_with_ann(expected)
        expected.sql(f"DELETE FROM ratings WHERE user_id = '{ANN}'", write=True)
        for rec in (recommender, expected):
            rec.build(similarity="cosine")
            rec.model("means").build(similarity="pearson", scoring="centered", by="user")
            rec.load_ratings(pd.DataFrame({"user_id": ["5"], "item_id": ["new"], "rating": [-1]}))
        recommender.forget(ANN)
        for query_text in ("FROM neighbors ORDER BY ALL", "FROM hot_items", "FROM means.user_neighbors ORDER BY ALL"):
            pd.testing.assert_frame_equal(recommender.sql(query_text), expected.sql(query_text))
        for name in ("default", "means"):
            pd.testing.assert_frame_equal(recommender.model(name).recommend_all(), expected.model(name).recommend_all())
        assert recommender.info()["events_since"][0] == 1
    assert find_files_containing(Path.cwd()) == []


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"by": "user", "scoring": "baseline"}, {"max_user_items": 5}])
def test_forget_keeps_model_with_dropped_measure(options, caplog):
    Path("custom.sql").write_text(
        "CREATE MACRO custom_similarity() AS TABLE "
        "SELECT item_id, neighbor_id, count(*) AS similarity, count(*) AS support FROM co_ratings GROUP BY ALL"
    )
    with Recommender("shop.duckdb") as recommender:
        load_ratings_with_ann(recommender)
        recommender.build(similarity="custom.sql", k=40, **options)
        recommender.sql("DROP MACRO TABLE custom_similarity", write=True)
        before = recommender.recommend_all().query(f"user_id != '{ANN}'").reset_index(drop=True)
        recommender.forget(ANN)
        assert "item-level tables" in caplog.text
        recommender.load_ratings(pd.DataFrame({"user_id": ["zoe"], "item_id": [1], "rating": [5]}))
        after = recommender.recommend_all(engine="sql")
        pd.testing.assert_frame_equal(recommender.recommend_all(engine="compiled"), after)
        assert set(after["user_id"]) == {*before["user_id"], "zoe"}
        if "by" not in options:
            pd.testing.assert_frame_equal(after.query("user_id != 'zoe'"), before)
    assert find_files_containing(Path.cwd()) == []


@pytest.mark.slow
def test_forget_keeps_basket_model_after_baskets_are_deleted():
    clicks = pd.DataFrame({"user_id": [ANN, ANN, "bo", "bo"], "item_id": [*"ABAB"], "order_id": [1, 1, 2, 2]})
    with Recommender("shop.duckdb") as recommender:
        recommender.load_clicks(clicks)
        recommender.build(similarity="cosine", together="basket")
        recommender.load_clicks(clicks[["user_id", "item_id"]], replace=True)
        recommender.forget(ANN)
        assert recommender.similar("A")["item_id"].tolist() == ["B"]
    assert find_files_containing(Path.cwd()) == []


@pytest.mark.slow
def test_forget_does_not_publish_new_baskets():
    with Recommender() as recommender:
        columns = ["user_id", "item_id", "order_id"]
        recommender.load_clicks(pd.DataFrame([(ANN, "A", 1), ("bo", "A", 2), ("bo", "B", 2)], columns=columns))
        recommender.build(similarity="cosine", together="basket")
        recommender.load_clicks(pd.DataFrame([(None, "A", 3), (None, "C", 3), ("bo", "D", 2)], columns=columns))
        recommender.forget(ANN)
        assert recommender.similar("A")["item_id"].tolist() == ["B"]


@pytest.mark.slow
def test_forget_does_not_publish_events_that_failed_check():
    events = events_to_frame(generate_shop_events(0, 6000, users=200))[["user_id", "item_id", "timestamp"]]
    changed = events[-400:].assign(item_id="new-" + events["item_id"].astype(str))
    with Recommender() as recommender:
        recommender.load_clicks(events[:-400])
        recommender.build(similarity="balanced")
        recommender.load_clicks(changed)
        for _ in range(2):
            with pytest.raises(CheckError):
                recommender.build(check=True)
            recommender.forget(1)
            assert recommender.sql("FROM hot_items WHERE item_id LIKE 'new-%'").empty


@pytest.mark.slow
def test_forget_succeeds_with_broken_signal():
    Path("cheap.sql").write_text(
        "CREATE MACRO cheap_signal(likes) AS TABLE SELECT item_id, price AS strength FROM items"
    )
    events = events_to_frame(generate_shop_events(0, 2000, users=100))[["user_id", "item_id", "timestamp"]].astype(
        {"user_id": str}
    )
    with Recommender("shop.duckdb") as recommender:
        recommender.load_clicks(events.replace({"user_id": {"3": ANN}}))
        recommender.load_items(pd.DataFrame({"item_id": range(20), "price": range(20)}))
        assert recommender.build(signals="cheap.sql").fit.weights
        recommender.sql("ALTER TABLE items RENAME price TO cost", write=True)
        before = recommender.top_items(4)
        assert recommender.forget(ANN) > 0
        assert recommender.top_items(4) == before
    assert find_files_containing(Path.cwd()) == []


@pytest.mark.slow
def test_rewrite_copies_self_referencing_table(shop):
    staff = """
        CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff (id), twice INT AS (id * 2));
        INSERT INTO staff VALUES (3, NULL); INSERT INTO staff VALUES (2, 3), (4, 3); INSERT INTO staff VALUES (1, 2);
        CREATE TABLE desks (owner INT REFERENCES staff (id)); INSERT INTO desks VALUES (1);
    """
    run_query(shop, staff, write=True)
    with Recommender(shop) as recommender:
        recommender.forget(ANN)
    assert find_files_containing(shop.parent) == []
    assert run_query(shop, "FROM staff ORDER BY id") == [(1, 2, 2), (2, 3, 4), (3, None, 6), (4, 3, 8)]
    assert run_query(shop, "FROM desks") == [(1,)]


@pytest.mark.slow
def test_rewrite_waits_for_concurrent_recommender(shop):
    stop = threading.Event()
    with Recommender(shop) as recommender, Recommender(shop) as reader, ThreadPoolExecutor(1) as pool:

        def request_lists():
            call_count = 0
            while not stop.is_set():
                assert reader.top_items("u3") and len(reader.recommend("u3", engine="sql"))
                call_count += 1
            return call_count

        requests = pool.submit(request_lists)
        try:
            recommender.forget(ANN)
        finally:
            stop.set()
        assert requests.result() > 0
        assert {row.origin for row in reader.top_items(ANN)} == {"hot"}
    assert find_files_containing(shop.parent) == []


@pytest.mark.slow
@pytest.mark.parametrize("filter_breaks", [False, True])
def test_background_snapshot_excludes_user_after_forget(shop, filter_breaks):
    with Recommender(shop, snapshot=True) as reader:
        reader._service.follow_snapshot({"where": "note IS DISTINCT FROM 'x'"})
        assert "cf" in {row.origin for row in reader.top_items(ANN)}
        with Recommender(shop) as writer:
            if filter_breaks:  # The snapshot then rejects every new copy.
                writer.sql("ALTER TABLE items DROP note", write=True)
            writer.forget(ANN)
            assert {row.origin for row in reader.top_items(ANN)} == {"hot"}
            assert {row.origin for row in reader.top_items(ANN, why=True)} == {"hot"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("user", "column", "setup"),
    [
        (ANN, "buyer", "ALTER TABLE items ALTER buyer SET NOT NULL"),
        ("ann", "buyer", "ALTER TABLE items ALTER buyer SET NOT NULL"),
        (
            ANN,
            "buyers",
            """ALTER TABLE items DROP buyer; ALTER TABLE items ADD buyers VARCHAR[];
            UPDATE items SET buyers = ['{user}'] WHERE item_id = 'A';
            CREATE TABLE stock (item_id VARCHAR REFERENCES items (item_id)); INSERT INTO stock VALUES ('A')""",
        ),
    ],
    ids=["not null", "not null with short id", "foreign key"],
)
def test_forget_erases_events_and_names_column_that_cannot_be_cleared(small, user, column, setup):
    private_event = "private-event-type"  # Only the user's click has it, so it shows whether that row's bytes remain.
    run_query(
        small,
        f"""ALTER TABLE items ADD buyer VARCHAR; ALTER TABLE items ADD email VARCHAR;
        INSERT INTO items VALUES ('A', 'Pen', NULL, '{user}', '{user}');
        INSERT INTO clicks (user_id, item_id, event) VALUES ('{user}', 'A', '{private_event}')""",
        write=True,
    )
    run_query(small, setup.format(user=user), write=True)
    with Recommender(small) as recommender:
        recommender.build()
        assert find_files_containing(small.parent, private_event) == [small.name]
        with pytest.raises(StorageError, match=rf"could not be cleared from main\.items\.{column} \(") as raised:
            recommender.forget(user)
    assert "email" not in str(raised.value)
    assert run_query(small, "SELECT email FROM items") == [(None,)]
    for table in ("clicks", "cf_model.user_keys"):
        assert run_query(small, f"FROM {table} WHERE user_id = '{user}'") == []
    assert find_files_containing(small.parent, private_event) == []

    run_query(small, "DROP TABLE IF EXISTS stock; DELETE FROM items", write=True)
    with Recommender(small) as recommender:
        assert recommender.forget(user) == 0
    assert find_files_containing(small.parent) == []


@pytest.mark.slow
def test_snapshot_excludes_user_erased_during_rejected_refresh(shop):
    with Recommender(shop, snapshot=True) as reader, Recommender(shop) as writer:
        snapshot = reader._connection.snapshot

        def forget_and_reject_copy(db):
            snapshot.prepare_copy = None
            writer.forget(ANN)
            raise StorageError("Rejected by prepare.")

        snapshot.prepare_copy = forget_and_reject_copy
        writer.sql("INSERT INTO clicks (user_id, item_id) VALUES ('u1', 'C')", write=True)
        assert reader.sql("FROM clicks WHERE user_id = ?", [ANN]).empty
