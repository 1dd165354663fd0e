"""The cost of a million rows from and to SQLite and PostgreSQL, over that of Parquet.

Run `python -m benchmarks.external_databases`. PostgreSQL is measured if ITEMCF_POSTGRESQL has a server's address.
"""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import duckdb
from adbc_driver_postgresql import dbapi as postgresql_driver
from adbc_driver_sqlite import dbapi as sqlite_driver
from pyarrow import parquet

from benchmarks.formatting import format_relative_duration, format_table
from benchmarks.timing import measure_alternating_times
from itemcf_db import Recommender

ROW_COUNT = 1_000_000
LIST_LENGTH = 10
ROUND_COUNT = 5


def run_external_databases() -> str:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        clicks_path = directory / "clicks.parquet"
        duckdb.sql(f"""
            SELECT i % {ROW_COUNT // LIST_LENGTH} AS user_id, (hash(i) % 10000)::BIGINT AS item_id,
                TIMESTAMP '2024-01-01' + to_seconds(i) AS clicked_at
            FROM range({ROW_COUNT}) AS numbers (i)
        """).write_parquet(str(clicks_path))
        sqlite_path = str(directory / "shop.db")
        databases = {"SQLite": (sqlite_driver, sqlite_path, "")}
        if address := os.environ.get("ITEMCF_POSTGRESQL"):
            databases["PostgreSQL"] = (postgresql_driver, address, f"benchmark_{uuid4().hex}_")

        recommender = stack.enter_context(Recommender())
        recommender.load_clicks(clicks_path)
        recommender.build(similarity="balanced")
        export_lists = partial(recommender.export, "recommendations", n=LIST_LENGTH)
        loads = [partial(_load_clicks, directory, clicks_path)]
        exports = [partial(export_lists, directory / "lists.parquet")]
        for driver, target, prefix in databases.values():
            connection = stack.enter_context(driver.connect(target, autocommit=True))
            cursor = stack.enter_context(connection.cursor())
            for table in ("clicks", "lists"):
                stack.callback(cursor.execute, f"DROP TABLE IF EXISTS {prefix}{table}")
            cursor.adbc_ingest(f"{prefix}clicks", parquet.read_table(clicks_path))
            loads.append(partial(_load_clicks, directory, target, table=f"{prefix}clicks"))
            exports.append(partial(export_lists, target, table=f"{prefix}lists"))

        rows = []
        for label, functions in (("`load clicks`", loads), ("`export recommendations`", exports)):
            assert [function() for function in functions] == [ROW_COUNT] * len(functions)
            durations = measure_alternating_times(functions, ROUND_COUNT)
            rows.append([label, *(format_relative_duration(seconds, durations[0]) for seconds in durations)])
    return format_table([f"{ROW_COUNT:,} rows", "Parquet", *databases], rows)


def _load_clicks(directory: Path, source: str | Path, **options: str) -> int:
    path = directory / "loaded.duckdb"
    path.unlink(missing_ok=True)
    with Recommender(path) as recommender:
        return recommender.load_clicks(source, **options).loaded


if __name__ == "__main__":
    print(run_external_databases())
