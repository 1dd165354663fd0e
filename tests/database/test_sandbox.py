"""SQL that is stored in a database cannot access other files, and a cache that others can write is not used."""

import os
import re
from pathlib import Path

import duckdb
import pytest

from itemcf_db import ItemCFError, Query, Recommender, StorageError
from itemcf_db.database import sandbox
from itemcf_db.filesystem import cache as cache_module
from itemcf_db.filesystem.signature import is_stable, read_signature
from tests.helpers.cli import SMALL_CLICKS, run_query, start_command, wait_for_command, wait_until

FILE_WRITING_CALL = "enable_profiling(save_location := 'notes.txt')"
DENIAL_TEXT = "stored SQL may not do"


@pytest.fixture(autouse=True)
def _create_input_files():
    Path("notes").write_text("the secret")
    Path("private.csv").write_text("user,item\nthe secret,A\n")
    Path("clicks.csv").write_text(SMALL_CLICKS)


@pytest.mark.parametrize(
    "command_line",
    ["recommend --user u1", "info", "build", "load clicks clicks.csv", "export neighbors out.csv", "serve --port 0"],
)
def test_stored_view_cannot_write_files(cli, small, command_line):
    run_query(
        small,
        f"""ALTER TABLE cf_work.release RENAME TO original_release;
        CREATE VIEW cf_work.release AS FROM cf_work.original_release
        WHERE (SELECT count(*) FROM {FILE_WRITING_CALL}) >= 0""",
        write=True,
    )
    Path("notes.txt").write_text("mine")
    cli(*command_line.split()).assert_error()
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize("options", [{}, {"read_only": True}, {"snapshot": True}])
def test_stored_sql_cannot_read_files(small, options):
    sources = [
        "read_text('private.csv')",
        "read_csv('private.csv', header = true)",
        "main.READ_BLOB('private.csv')",
        "glob('*')",
        "'private.csv'",
        "private.csv",
        "query_table('private' || '.csv')",
        "query('FROM read_' || 'text(''private.csv'')')",
        """query('FROM "SYS' || 'tem" /* */ . main.read_text(''private.csv'')')""",
    ]
    views = (f"CREATE VIEW custom.v{index} AS FROM {source};" for index, source in enumerate(sources))
    macros = (f"CREATE MACRO m{index}() AS TABLE FROM {source};" for index, source in enumerate(sources))
    builtin_override = "CREATE MACRO reverse(x) AS (SELECT content FROM read_text('private.csv'));"
    check_override = "CREATE MACRO json_deserialize_sql(x) AS '';"
    run_query(small, "".join(["CREATE SCHEMA custom;", *views, *macros, builtin_override, check_override]), write=True)
    with Recommender(small, **options) as recommender:
        for index in range(len(sources)):
            for query in (
                f"FROM custom.v{index}",
                f"FROM m{index}()",
                f"FROM 'clicks.csv', read_text('clicks.csv'), m{index}()",
            ):
                with pytest.raises(ItemCFError, match=DENIAL_TEXT):
                    recommender.sql(query)
        with pytest.raises(ItemCFError, match=DENIAL_TEXT):
            recommender.sql("SELECT reverse('a')")
        assert recommender.similar("A")["item_id"].tolist() == ["B", "C"]


@pytest.mark.parametrize(
    "definition",
    [
        "VIEW v AS FROM system.main.read_text('private.csv')",
        """MACRO v() AS TABLE FROM "System".query('SELECT 1')""",
        "VIEW v AS FROM system.main.query(CASE WHEN true THEN 'FROM system.read_text(''notes'')' ELSE '' END)",
        "TABLE v (a VARCHAR DEFAULT system.main.json_serialize_plan('SELECT 1'))",
        "TABLE v (a VARCHAR CHECK (system.main.json_serialize_plan(a) IS NOT NULL))",
    ],
)
def test_qualified_call_in_stored_sql_is_rejected(small, definition):
    run_query(small, f"CREATE {definition}", write=True)
    with pytest.raises(StorageError, match=f"`v` in .* {DENIAL_TEXT}"):
        Recommender(small)


def test_cached_check_is_invalidated_by_file_change(cli, small):
    wait_until(lambda: is_stable(read_signature(str(small))))
    cli("info").assert_success()
    cli("info", "--log-file", "run.log").assert_success()
    assert "duckdb_triggers" not in Path("run.log").read_text()
    original_status = small.stat()
    run_query(small, "CREATE VIEW v AS FROM system.main.read_text('notes')", write=True)
    os.utime(small, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    cli("info").assert_error(DENIAL_TEXT)


@pytest.mark.slow
def test_user_sql_and_user_connection_keep_file_access(small):
    run_query(small, "CREATE VIEW events AS FROM 'private.csv'", write=True)
    with Recommender(small) as recommender, duckdb.connect(small) as user_connection:
        for source in ("'private.csv'", "private.csv", "(SELECT 1) AS é, 'private.csv'", 'read_csv("private.csv")'):
            assert recommender.sql(f"SELECT user FROM {source}")["user"].tolist() == ["the secret"]
            assert recommender.load_clicks(Query(f"SELECT user, item FROM {source}")).read == 1
        assert recommender.sql("SELECT 'read_csv(' AS a")["a"].tolist() == ["read_csv("]
        recommender.sql("COPY (FROM read_csv('private.csv')) TO 'copy.parquet'", write=True)
        recommender.build()
        recommender.evaluate(split="last")
        assert recommender.forget("u1") == 2
        assert user_connection.execute("FROM events UNION FROM 'copy.parquet'").fetchall() == [("the secret", "A")]


@pytest.mark.parametrize("prefix", ["", "-- Mine.\n", "/* Mine. */ EXPLAIN ANALYZE "])
def test_user_sql_cannot_create_view_with_file_access(cli, small, prefix):
    cli("sql", "--write", "--", f"{prefix}CREATE VIEW v AS FROM read_csv('private.csv')").assert_error(DENIAL_TEXT)
    result = cli("sql", "--format", "csv", "FROM /* a */ 'private.csv' -- b").assert_success()
    assert result.out.count("the secret") == 1


def test_every_table_function_is_shadowed_or_allowlisted():
    allowlist = r"""(duckdb|pragma|test|python|arrow|pandas|disable)_\w+|(force_)?checkpoint|json_(each|tree)|range
        |generate_series|repeat(_row)?|unnest|summary|seq_scan|query(_table)?|icu_calendar_names|pg_timezone_names
        |remove_grammar_extension|deregister_external_resource"""
    functions = duckdb.connect().execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'table'")
    assert {
        name for (name,) in functions.fetchall() if not re.fullmatch(allowlist, name, re.X)
    } <= sandbox.FILE_FUNCTIONS


def _change_owner(path):
    if os.geteuid():
        pytest.skip("only root can change the owner of a file")
    os.chown(path, 4321, 4321)


@pytest.mark.slow
@pytest.mark.parametrize("exposure", ["writable directory", "writable parent", "other owner"])
def test_cache_writable_by_others_is_not_used(tmp_path, exposure):
    cache = tmp_path / "parent" / "cache"
    script = ("load clicks clicks.csv", "build --similarity cooccurrence --engine compiled")

    def collect_stderr(name):
        environment = os.environ | {"ITEMCF_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return [
            wait_for_command(start_command(*command_line.split(), "--db", name, env=environment)).assert_success().err
            for command_line in script
        ]

    assert "cache" not in "".join(collect_stderr("first.duckdb"))
    (template,) = cache.glob("*.duckdb")
    run_query(template, "CREATE TABLE planted (a INT)", write=True)
    index = next(cache.rglob("*.nbi"))
    index.write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    if exposure == "other owner":
        _change_owner(template)
        _change_owner(index)
    else:
        (cache if exposure == "writable directory" else cache.parent).chmod(0o777)
    assert all("The cache is not used" in stderr for stderr in collect_stderr("second.duckdb"))
    assert not run_query("second.duckdb", "FROM duckdb_tables() WHERE table_name = 'planted'")
    assert not Path("ran").exists()


def test_package_pycache_is_trusted_regardless_of_mode(tmp_path, monkeypatch):
    module_path = tmp_path / "itemcf_db/filesystem/cache.py"
    module_path.parent.mkdir(parents=True)
    module_path.touch()
    monkeypatch.setattr(cache_module, "__file__", str(module_path))
    results = []
    for name in ("itemcf_db/engine/__pycache__", "itemcf_db/engine/other", "elsewhere/__pycache__"):
        directory = tmp_path / name
        directory.mkdir(parents=True)
        directory.chmod(0o777)
        results.append(cache_module.is_private(directory))
    assert results == [True, False, False]
