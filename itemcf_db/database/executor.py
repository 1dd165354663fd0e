"""Runs SQL with logging, interruption by Ctrl-C, and translation of DuckDB's errors."""

import errno
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
lazy import pandas as pd
lazy from numpy.typing import NDArray

from itemcf_db import progress
from itemcf_db.database import sandbox
from itemcf_db.database.instance import Instance
from itemcf_db.database.quoting import Sql, Statement, join_sql, render_sql
from itemcf_db.errors import ErrorCode, ItemCFError, LimitError, QueryError, StorageError
from itemcf_db.filesystem.paths import copy_permissions
from itemcf_db.messages import Option
from itemcf_db.progress import log

SQL_LOG_LEVEL = 5
POLL_SECONDS = 0.1
REJECTED_ROW_MARKER = "cf_rejected_row"  # Generated SQL passes it to error(), and it becomes an error code.
MAX_STREAMED_ROWS = 1_500_000


class Database:
    """A DuckDB connection. `path` is None for an in-memory database."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, path: Path | None = None, instance: Instance | None = None
    ) -> None:
        self.connection = connection
        self.path = path
        self.instance = instance or Instance()
        self.instance.connections.add(connection)
        self.wal_path: Path | None = None  # Set only if this connection can write to a file.
        self.is_sandboxed = False
        self.is_newly_adopted = False  # Whether this connection installed itemcf-db into a user's existing database.
        self._allowed_files: list[str] = []
        self._is_in_transaction = False
        self._temp_tables: set[Sql] = set()

    def close(self) -> None:
        if self.instance.is_inherited:
            return
        with suppress(OSError, duckdb.Error):
            if self.wal_path and not self.wal_path.stat().st_size and self.is_only_connection():
                self.wal_path.unlink()
        self.connection.close()
        self.instance.remove_connection(self.connection)

    def is_only_connection(self) -> bool:
        """Whether the process has no other connection to this database, including any that the user opened."""
        return self.connection.execute("FROM system.main.duckdb_connection_count()").fetchall() == [(1,)]

    def enable_sandbox(self) -> None:
        """Deny file access to stored SQL. Only the text of a submitted statement can then name a file."""
        self.run_operation(lambda: self.connection.execute(sandbox.SHADOW_FILE_FUNCTIONS))
        self.is_sandboxed = True

    def grant_file_access(self, sql: str) -> str:
        """Allow the files that `sql` names, and return the statement to run next instead of `sql`."""
        if not self.is_sandboxed:
            return sql
        sql, files = sandbox.resolve_file_access(sql)
        if files != self._allowed_files and sql != "ROLLBACK":  # An aborted transaction accepts only ROLLBACK.
            self.run_operation(lambda: self.connection.execute("SET VARIABLE cf_files = ?::VARCHAR[]", [files]))
            self._allowed_files = files
        return sql

    def run_operation[T](self, operation: Callable[[], T]) -> T:
        """Run `operation`, which uses the connection, so that Ctrl-C interrupts it. Translates DuckDB's errors."""
        self._create_private_wal()
        main_thread = threading.main_thread()
        try:
            if threading.current_thread() is main_thread and main_thread.is_alive():
                return self._run_in_worker(operation)
            return operation()
        except duckdb.Error as error:
            raise translate_error(error) from error

    def _run_in_worker[T](self, operation: Callable[[], T]) -> T:
        """Keep the main thread free, because only it receives signals and a running query often ignores them."""
        future = _get_worker(os.getpid()).submit(operation)
        try:
            while not wait([future], POLL_SECONDS).done:
                percent = self.connection.query_progress()
                progress.report_progress(percent / 100 if percent >= 0 else None)
        except BaseException:
            while not future.done():
                self.connection.interrupt()
                wait([future], 0.01)
            raise
        return future.result()

    def _create_private_wal(self) -> None:
        """Create the WAL with the database file's permissions. DuckDB would create it world-readable."""
        if self.path and self.wal_path:
            with suppress(OSError):
                status = self.path.stat()
                is_world_readable = status.st_mode & stat.S_IRGRP and status.st_mode & stat.S_IROTH
                if not is_world_readable:
                    self.wal_path.touch(0o600, exist_ok=False)
                    copy_permissions(self.wal_path, status)

    def checkpoint(self) -> None:
        """Merge the WAL into the database file, so that a copy of that file alone has every committed change."""
        with suppress(OSError):
            if self.wal_path and self.wal_path.stat().st_size:
                self.execute("CHECKPOINT")

    def _submit_statement[T](self, statement: Statement, run_sql: Callable[[str], T]) -> T:
        """Render and log `statement`, and pass its text to `run_sql`."""
        sql = str(render_sql(statement))
        log.log(SQL_LOG_LEVEL, "%s", sql)
        sql = self.grant_file_access(sql)
        return self.run_operation(lambda: run_sql(sql))

    def execute(self, sql: Statement) -> None:
        self.fetch_rows(sql)  # Results are lazy, so some errors are raised only by a fetch.

    def execute_stored_definition(self, definition: str) -> None:
        """Run the first statement of a `definition` from DuckDB's catalog. As stored SQL, it gets no file access."""
        self.run_operation(lambda: self.connection.execute(self.connection.extract_statements(definition)[0]))

    def fetch_rows(self, sql: Statement) -> list[tuple[Any, ...]]:
        return self._submit_statement(sql, lambda text: self.connection.execute(text).fetchall())

    def fetch_value(self, sql: Statement) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.fetch_rows(sql)
        return rows[0][0] if rows else None

    def fetch_records(self, sql: Statement) -> list[dict[str, Any]]:
        def fetch_dicts(text: str) -> list[dict[str, Any]]:
            result = self.connection.execute(text)
            column_names = [name for name, *_ in result.description]
            return [dict(zip(column_names, row, strict=True)) for row in result.fetchall()]

        return self._submit_statement(sql, fetch_dicts)

    def fetch_arrays(self, sql: Statement, estimated_row_count: float = 0) -> dict[str, NDArray[Any]]:
        """Return one NumPy array per column. `estimated_row_count` is an estimate of the row count.

        A large result is fetched as a relation, which is bound twice but fetched twice as fast as a stream.
        """
        start_query = self.connection.sql if estimated_row_count > MAX_STREAMED_ROWS else self.connection.execute
        return self._submit_statement(sql, lambda text: start_query(text).fetchnumpy())  # type: ignore[arg-type, return-value]

    def fetch_frame(self, sql: Statement) -> pd.DataFrame:
        return self._submit_statement(sql, lambda text: self.connection.execute(text).df())

    def has_rows(self, query: Statement) -> bool:
        return bool(self.fetch_rows(t"SELECT 1 FROM ({query:sql}) LIMIT 1"))

    def create_temp_table(self, name: str, query: Statement) -> Sql:
        """Store the rows of `query` until the end of the API call, and return the table's name, `cf_<name>`.

        An earlier table of the same name is replaced.
        """
        table = Sql(f"cf_{name}")
        self._temp_tables.add(table)
        self.execute(t"CREATE OR REPLACE TEMP TABLE {table} AS {query:sql}")
        return table

    def drop_temp_tables(self, *tables: Sql) -> None:
        self.execute(join_sql("", (t"DROP TABLE IF EXISTS temp.{table};" for table in tables)))

    def drop_all_temp_tables(self) -> None:
        """Drop every table from `create_temp_table`."""
        if self._temp_tables:
            self.drop_temp_tables(*self._temp_tables)
            self._temp_tables.clear()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block atomically. A nested transaction becomes part of the outer one."""
        if self._is_in_transaction:
            yield
            return
        self._is_in_transaction = True
        try:
            self.execute("BEGIN")
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(ItemCFError):  # A failed COMMIT has already rolled back.
                self.execute("ROLLBACK")
            raise
        finally:
            self._is_in_transaction = False

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        """Give all queries in the block one consistent view, regardless of concurrent commits."""
        self.execute("BEGIN")
        try:
            yield
        finally:
            self.execute("ROLLBACK")

    @contextmanager
    def register_table(self, name: str, table: object) -> Iterator[None]:
        """Expose `table`, a DataFrame, an Arrow table or a dict of arrays, to SQL as `name`."""
        self.run_operation(lambda: self.connection.register(name, table))
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # In an aborted transaction, the rollback drops the view.
                self.connection.unregister(name)


@cache
def _get_worker(_pid: int) -> ThreadPoolExecutor:
    """Return one worker per process id, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(1, "itemcf-sql")


def translate_error(error: duckdb.Error) -> ItemCFError:
    """Convert `error` to the matching ItemCFError, without DuckDB's prefix and its excerpt of the statement."""
    message = re.sub(r"^[\w ]+ Error: ", "", str(error)).split("\n\nLINE ")[0].strip()
    if sandbox.DENIAL_MARKER in message:
        return QueryError(sandbox.DENIAL_MESSAGE)
    if 'recursively expand table macro "query"' in message:
        return QueryError("query() cannot be nested inside query(). Call the inner view or macro directly.")
    message = message.removeprefix("Error parsing json: parser: ")  # The sandbox's check of query() adds this prefix.
    if isinstance(error, duckdb.OutOfMemoryException):
        return LimitError(
            t"Out of memory: {message.splitlines()[0]}. Raise {Option('memory_limit')} or lower {Option('threads')}."
        )
    for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if f": {cause}" in message:
            path_match = re.search(r'file \\?"(.+?)\\?":', message)  # The quotes are escaped if the message is JSON.
            destination = path_match[1] if path_match else "to the disk"
            return StorageError(f"Cannot write {destination}: {cause}. Free some space.")
    if isinstance(error, duckdb.IOException | duckdb.FatalException | duckdb.TransactionException):
        return StorageError(message, code=_classify_message(message))
    return QueryError(message, code=_classify_message(message))


def _classify_message(message: str) -> ErrorCode | None:
    """Return the code for a DuckDB error message. DuckDB has no exception classes for these causes."""
    if message == REJECTED_ROW_MARKER:
        return ErrorCode.REJECTED_ROW
    if re.search(r"\b(launched|attached) in read-only mode", message):
        return ErrorCode.READ_ONLY
    if message.startswith("Cannot CHECKPOINT"):
        return ErrorCode.OPEN_TRANSACTION
    return None
