"""`load` and `export` against SQLite, and against the PostgreSQL server at the address in ITEMCF_POSTGRESQL."""

import os
import sqlite3
import sys
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import pandas as pd
import pytest
from adbc_driver_manager import Error as AdbcError
from adbc_driver_manager.dbapi import Cursor
from adbc_driver_postgresql import dbapi as postgresql_driver

from itemcf_db import InputError, ItemCFError, OptionError, Recommender, StorageError
from itemcf_db.database import external
from itemcf_db.output import external_tables
from tests.helpers.cli import digest_tables, run_query
from tests.helpers.events import approx_rows, get_rows

ORDERS = """
    CREATE TABLE orders (order_id INTEGER, customer_id INTEGER, sku TEXT, quantity NUMERIC, ordered_at TIMESTAMP);
    INSERT INTO orders VALUES (1, 7, '007', 2, '2024-03-01 10:00:00'), (1, 7, 'thé', 1.5, '2024-03-01 10:00:00'),
        (2, NULL, '007', 1, '2024-03-02 11:00:00')
"""
STORED_ORDERS = [
    ("1", "7", "007", 2, pd.Timestamp("2024-03-01 10:00")),
    ("1", "7", "thé", 1.5, pd.Timestamp("2024-03-01 10:00")),
    ("2", None, "007", 1, pd.Timestamp("2024-03-02 11:00")),
]
SECRET = "hunter2"


@dataclass
class ShopDatabase:
    """The shop's own connection, which is independent of the package."""

    address: str

    def run(self, script):
        """Run each statement, and return the rows of the last one."""
        if self.address.startswith("postgres"):
            connection = postgresql_driver.connect(self.address, autocommit=True)
        else:
            connection = sqlite3.connect(self.address, autocommit=True)
        with closing(connection), closing(connection.cursor()) as cursor:
            for statement in script.split(";\n"):
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []


@pytest.fixture
def postgresql():
    address = os.environ.get("ITEMCF_POSTGRESQL")
    if not address:
        pytest.skip("ITEMCF_POSTGRESQL is not set")
    name = f"test_{uuid4().hex}"
    ShopDatabase(address).run(f"CREATE DATABASE {name}")
    yield ShopDatabase(urlsplit(address)._replace(path=name).geturl())
    ShopDatabase(address).run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sqlite():
    return ShopDatabase("shop #1?.db")


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request):
    return request.getfixturevalue(request.param)


def fetch_stored_orders():
    return run_query("itemcf.duckdb", "SELECT basket_id, user_id, item_id, weight, clicked_at FROM clicks")


def test_load_table_twice_adds_only_new_rows(cli, shop):
    shop.run(ORDERS)
    cli("load", "clicks", shop.address, "--table", "orders").assert_success()
    assert fetch_stored_orders() == STORED_ORDERS
    shop.run("INSERT INTO orders VALUES (3, 8, 'cup', 1, '2024-03-03 00:00:00')")
    cli("load", "clicks", shop.address, "--table", "orders").assert_success()
    assert fetch_stored_orders() == [*STORED_ORDERS, ("3", "8", "cup", 1, pd.Timestamp("2024-03-03"))]


@pytest.mark.parametrize("suffix", ["", ";\n", " -- a comment"])
def test_load_query_runs_in_source_and_keeps_its_order(cli, shop, suffix):
    shop.run(ORDERS)
    query = f"SELECT * FROM orders WHERE order_id = 1 ORDER BY quantity{suffix}"
    cli("load", "clicks", shop.address, "--query", query).assert_success()
    assert fetch_stored_orders() == STORED_ORDERS[1::-1]


def test_two_tables_of_one_database_are_different_sources(shop):
    shop.run(
        "CREATE TABLE a AS SELECT 1 AS user_id, 2 AS item_id;\nCREATE TABLE b AS SELECT 3 AS item_id, 4 AS user_id"
    )
    with Recommender() as rec:
        assert [rec.load_clicks(shop.address, table=table).loaded for table in "aba"] == [1, 1, 0]


def test_load_empty_table(shop):
    shop.run("CREATE TABLE views (user_id INTEGER, item_id TEXT)")
    with Recommender() as rec:
        assert rec.load_clicks(shop.address, table="views").loaded == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give either --table NAME or --query SQL"),
        (["--table", "orders", "--query", "SELECT 1"], "Give either"),
        (["--table", "absent"], "absent"),
        (["--table", 'orders"; DROP TABLE orders; --'], "Cannot read"),
        (["--query", "DELETE FROM orders RETURNING *"], "Cannot read"),
        (["--query", "SELECT 1; DROP TABLE orders"], "Cannot read"),
    ],
)
def test_invalid_load_changes_nothing(cli, small, shop, options, message):
    shop.run(ORDERS)
    digest = digest_tables(small)
    cli("load", "clicks", shop.address, "--replace", *options).assert_error(message)
    assert digest_tables(small) == digest
    assert shop.run("SELECT count(*) FROM orders") == [(3,)]


def test_table_option_requires_database(cli, small):
    Path("clicks.csv").write_text("user,item\n1,2\n")
    cli("load", "clicks", "clicks.csv", "--table", "orders").assert_error("--table requires a SQLite file")


def test_sqlite_types_may_change_after_first_batch(sqlite):
    sqlite.run("""
        CREATE TABLE products (item_id, price, brand, stock);
        WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < 70000)
        INSERT INTO products SELECT i, 2, NULL, NULL FROM numbers;
        INSERT INTO products VALUES ('007', 1.0 / 3, 'Acme', 9007199254740993), (x'00ff', NULL, NULL, 1)
    """)
    with Recommender() as rec:
        assert rec.load_items(sqlite.address, table="products").loaded == 70_002
        query = "SELECT item_id, price, brand, stock::VARCHAR FROM items WHERE item_id IN ('007', '00ff') ORDER BY 1"
        first_row, second_row = get_rows(rec.sql(query))
    assert first_row == ("007", 1 / 3, "Acme", "9007199254740993")
    assert second_row[0] == "00ff"


def test_sqlite_load_includes_uncheckpointed_rows(sqlite):
    with closing(sqlite3.connect(sqlite.address, autocommit=True)) as connection, Recommender() as rec:
        connection.executescript(f"PRAGMA journal_mode = WAL; {ORDERS}")
        assert rec.load_clicks(Path(sqlite.address), table="orders").loaded == 3


def test_postgresql_types(postgresql):
    postgresql.run("""
        CREATE SCHEMA "Shop";
        CREATE TYPE kind AS ENUM ('purchase');
        CREATE VIEW "Shop".events AS SELECT
            'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS user_id, 123456789012345678901::numeric AS item_id,
            'purchase'::kind AS event, '2024-03-01 10:00:00+02'::timestamptz AS created_at, 9.95::numeric AS price,
            3.5::money AS cost, 4::numeric AS stock, '10.1.2.0/24'::cidr AS subnet, ARRAY['a', 'b'] AS categories
    """)
    with Recommender() as rec:
        rec.load_clicks(postgresql.address, table="Shop.events")
        rec.load_items(
            postgresql.address, query='SELECT item_id, price, cost, stock, subnet, categories FROM "Shop".events'
        )
        assert get_rows(rec.sql("SELECT user_id, item_id, event, clicked_at FROM clicks")) == [
            (
                "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
                "123456789012345678901",
                "purchase",
                pd.Timestamp("2024-03-01 08:00"),
            )
        ]
        assert get_rows(rec.sql("SELECT price, cost, stock, subnet, categories FROM items")) == [
            (9.95, 3.5, 4, "10.1.2.0/24", "a|b")
        ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nextval('ids') AS user_id, 1 AS item_id", "read-only transaction"),
        ("SELECT i AS user_id, 1 / (900000 - i) AS item_id FROM generate_series(1, 900000) AS i", r"_\w+: division by"),
    ],
)
def test_postgresql_query_that_fails_loads_nothing(postgresql, query, message):
    postgresql.run("CREATE SEQUENCE ids")
    with Recommender() as rec:
        with pytest.raises(InputError, match=message):
            rec.load_clicks(postgresql.address, query=query)
        assert rec.sql("FROM clicks").empty


@pytest.mark.parametrize(
    ("what", "options"), [("recommendations", {"why": True}), ("neighbors", {}), ("submission", {})]
)
def test_exported_table_equals_parquet_file(films, shop, what, options):
    table = 'Top "10"; --'
    with Recommender(films) as rec:
        rec.export(what, "rows.parquet", 3, **options)
        row_count = rec.export(what, shop.address, 3, table=table, **options)
    expected = sorted(get_rows(pd.read_parquet("rows.parquet")))
    assert row_count == len(expected) > 0
    assert sorted(shop.run('SELECT * FROM "Top ""10""; --"')) == approx_rows(expected)


def test_export_replaces_rows_and_keeps_views_and_indexes(cli, films, shop):
    cli("export", "recommendations", shop.address, "--table", "lists", "-n", 5).assert_success()
    shop.run("CREATE VIEW page AS SELECT max(rank) FROM lists;\nCREATE INDEX by_item ON lists (item_id)")
    cli("export", "recommendations", shop.address, "--table", "lists", "-n", 2).assert_success()
    assert shop.run("DROP INDEX by_item;\nSELECT * FROM page") == [(2,)]


@pytest.mark.parametrize("fails", [False, True])
def test_reader_sees_old_rows_until_commit(films, shop, monkeypatch, fails):
    ingest = Cursor.adbc_ingest
    observed_ranks = []

    def observe_ingest(cursor, *arguments, **options):
        observed_ranks.extend(shop.run("SELECT max(rank) FROM lists"))
        ingest(cursor, *arguments, **options)
        observed_ranks.extend(shop.run("SELECT max(rank) FROM lists"))
        if fails:
            raise KeyboardInterrupt

    with Recommender(films) as rec:
        rec.export("recommendations", shop.address, 5, table="lists")
        monkeypatch.setattr(Cursor, "adbc_ingest", observe_ingest)
        try:
            rec.export("recommendations", shop.address, 2, table="lists")
        except KeyboardInterrupt:
            assert fails
    assert observed_ranks == [(5,), (5,)]
    assert shop.run("SELECT max(rank) FROM lists") == [(5 if fails else 2,)]


def test_postgresql_export_blocks_other_writers(small, postgresql, monkeypatch):
    ingest = Cursor.adbc_ingest

    def ingest_and_write(cursor, *arguments, **options):
        ingest(cursor, *arguments, **options)
        with pytest.raises(AdbcError, match="lock timeout"):
            postgresql.run("SET lock_timeout = 50;\nINSERT INTO lists (user_id, rank) VALUES ('other', 1)")

    with Recommender(small) as rec:
        row_count = rec.export("recommendations", postgresql.address, table="lists")
        monkeypatch.setattr(Cursor, "adbc_ingest", ingest_and_write)
        rec.export("recommendations", postgresql.address, table="lists")
    assert postgresql.run("SELECT count(*) FROM lists") == [(row_count,)]


def test_postgresql_export_replaces_rows_committed_before_its_lock(small, postgresql, monkeypatch):
    database_name = urlsplit(postgresql.address).path.lstrip("/")
    postgresql.run(f"ALTER DATABASE {database_name} SET default_transaction_isolation = 'repeatable read'")
    with Recommender(small) as rec:
        row_count = rec.export("recommendations", postgresql.address, table="lists")
        # This step runs inside the transaction, before the table is locked.
        monkeypatch.setattr(
            external_tables, "_validate_columns", lambda *_: postgresql.run("INSERT INTO lists (rank) VALUES (1)")
        )
        rec.export("recommendations", postgresql.address, table="lists")
    assert postgresql.run("SELECT count(*) FROM lists") == [(row_count,)]


def test_rejected_row_keeps_old_rows(cli, films, shop):
    cli("export", "recommendations", shop.address, "--table", "lists", "-n", 1).assert_success()
    old_rows = shop.run("CREATE UNIQUE INDEX one_per_user ON lists (user_id);\nSELECT * FROM lists ORDER BY 1")
    cli("export", "recommendations", shop.address, "--table", "lists").assert_error("Cannot write the table lists")
    assert shop.run("SELECT * FROM lists ORDER BY 1") == old_rows


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_export_refuses_table_that_it_did_not_create(cli, small, shop, kind):
    cli("export", "recommendations", shop.address, "--table", "lists").assert_success()
    rows = shop.run(f"CREATE {kind} copied AS SELECT * FROM lists;\nSELECT * FROM copied")
    cli("export", "recommendations", shop.address, "--table", "copied", "-n", 1).assert_error("no export created")
    assert shop.run("SELECT * FROM copied") == rows


def test_sqlite_table_names_ignore_case(cli, small, sqlite):
    sqlite.run(ORDERS)
    cli("export", "recommendations", sqlite.address, "--table", "ORDERS").assert_error("no export created")


def test_export_accepts_only_compatible_columns(open_recommender, shop):
    def export_items(item_ids, table, **options):
        rec = open_recommender()
        rec.load_clicks(pd.DataFrame({"user_id": [1, 2], "item_id": item_ids}))
        rec.build(similarity="cosine")
        rec.export("recommendations", shop.address, table=table, **options)
        return shop.run(f"SELECT item_id FROM {table} ORDER BY 1")

    assert export_items(["A", "B"], "texts") == [("A",), ("B",)]
    assert export_items([5, 6], "texts") == [("5",), ("6",)]
    assert export_items([5, 6], "numbers") == [(5,), (6,)]
    with pytest.raises(OptionError, match=r"item_id bigint.*but this export has.*item_id text"):
        export_items(["A", "B"], "numbers")
    with pytest.raises(OptionError, match="why text"):
        export_items([5, 6], "numbers", why=True)
    assert shop.run("SELECT item_id FROM numbers ORDER BY 1") == [(5,), (6,)]


def test_export_to_postgresql_schema(cli, small, postgresql):
    postgresql.run("CREATE SCHEMA recs;\nCREATE TABLE lists AS SELECT 1 AS kept")
    for _ in range(2):
        cli("export", "recommendations", postgresql.address, "--table", "recs.lists", "-n", 1).assert_success()
    assert postgresql.run("SELECT count(*), min(kept) FROM recs.lists, lists") == [(5, 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["itemcf.duckdb", "--table", "lists"], "is the database"),
        (["notes.txt", "--table", "lists"], "not a database"),
        (["lists.csv", "--table", "lists"], "--table requires"),
        (["-", "--table", "lists"], "--table requires"),
        (["absent/shop.db", "--table", "lists"], "existing directory"),
        (["shop.db", "--table", "sqlite_lists"], "reserved"),
        (["shop.db"], "--table NAME"),
    ],
)
def test_invalid_target_changes_no_file(cli, small, arguments, message):
    Path("notes.txt").write_text("notes\n" * 100)
    files = {path: path.read_bytes() for path in Path().iterdir()}
    cli("export", "recommendations", *arguments).assert_error(message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


def test_locked_sqlite_file_is_reported(small, sqlite, monkeypatch):
    monkeypatch.setattr(external, "SQLITE_BUSY_TIMEOUT_SECONDS", 0.05)
    with closing(sqlite3.connect(sqlite.address, autocommit=True)) as connection, Recommender(small) as rec:
        connection.execute("CREATE TABLE orders (id)")
        # The lock is held through the driver, because two copies of SQLite in one process do not share locks.
        database = external.locate_sqlite_file("shop", Path(sqlite.address))
        with external.open_transaction(database, writes=True), pytest.raises(StorageError, match="locked"):
            rec.export("recommendations", sqlite.address, table="lists")


def test_export_to_standard_output_equals_csv_file(cli, films):
    cli("export", "recommendations", "lists.csv", "--why").assert_success()
    result = cli("export", "recommendations", "-", "--why").assert_success()
    assert result.out == Path("lists.csv").read_text()
    assert "rows to standard output" in result.err


def test_export_to_terminal_escapes_control_characters(open_recommender, capsys, monkeypatch):
    rec = open_recommender()
    rec.load_clicks(pd.DataFrame({"user_id": [1, 2], "item_id": ["a\x1b[2J", "b"]}))
    rec.build(similarity="cosine")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rec.export("recommendations", "-")
    assert r"a\x1b[2J" in capsys.readouterr().out


def test_password_is_not_logged_or_stored(cli, postgresql):
    parts = urlsplit(postgresql.address)
    if not parts.password:
        pytest.skip("The address in ITEMCF_POSTGRESQL has no password")
    postgresql.run(f"{ORDERS}, (3, 9, NULL, 1, NULL)")
    with_parameter = (
        f"postgresql://{parts.username}@{parts.hostname}:{parts.port}{parts.path}?password={parts.password}"
    )
    output = ""
    for address in (postgresql.address, with_parameter):
        for expected_code, arguments in (
            (1, ["load", "clicks", address, "--table", "orders"]),
            (0, ["load", "clicks", address, "--table", "orders", "--skip-bad-rows"]),
            (0, ["build", "--similarity", "cosine"]),
            (0, ["export", "neighbors", address, "--table", "pages"]),
            (1, ["export", "neighbors", address, "--table", "orders"]),
            (1, ["export", "neighbors", address]),
            (1, ["evaluate", "--test", address]),
            (1, ["report", address]),
            (2, ["build", address]),
        ):
            result = cli(*arguments, "--verbose", "--log-file", "run.log")
            assert result.code == expected_code, result.err
            output += result.out + result.err
    assert f"@{parts.hostname}" in run_query("itemcf.duckdb", "SELECT source FROM bad_rows")[0][0]
    output += Path("run.log").read_text() + str(run_query("itemcf.duckdb", "FROM bad_rows, cf_work.loads"))
    assert parts.password not in output and unquote(parts.password) not in output


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://shop:{secret}@{host}/shop",
        "postgresql://shop@{host}/shop?password=a&{secret}=b",
        "postgresql://shop@{host}/shop?password=a&{secret}",
        "postgresql://shop@{host}/shop?password=a&{letters}=b",
        "postgresql://shop:a%zz{secret}@{host}/shop",
        "postgresql://shop:a%00{secret}@{host}/shop",
        "postgresql://shop:a {secret}@{host}/shop",
        "postgresql://shop:{secret}@[{host}/shop",
        "postgresql+psycopg://shop:a {secret}@{host}/shop",
    ],
)
def test_errors_omit_password(small, postgresql, template):
    letters = SECRET.rstrip("2")
    address = template.format(secret=SECRET, letters=letters, host=urlsplit(postgresql.address).netloc.split("@")[-1])
    with Recommender(small) as rec:
        for call in (rec.load_clicks, lambda target, table: rec.export("neighbors", target, table=table)):
            with pytest.raises(ItemCFError) as error:
                call(address, table="orders")
            assert letters not in "".join(traceback.format_exception(error.value, limit=0))


@pytest.mark.parametrize("password", [f"a@{SECRET}", f"a/{SECRET}", f"1/{SECRET}", f"a?{SECRET}"])
def test_ambiguous_password_is_rejected_before_connecting(password):
    with pytest.raises(OptionError, match="percent-encode") as error:
        external.parse_postgresql_address(f"postgresql://shop:{password}@127.0.0.1/shop")
    assert SECRET not in str(error.value)
