"""Connects to the user's SQLite and PostgreSQL databases, through the ADBC drivers of the extra `database`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

lazy from adbc_driver_manager import Error as AdbcError
lazy from adbc_driver_manager.dbapi import Cursor
lazy from adbc_driver_postgresql.dbapi import connect as connect_postgresql
lazy from adbc_driver_sqlite.dbapi import connect as connect_sqlite

from itemcf_db.database.quoting import Statement, render_sql
from itemcf_db.errors import OptionError, StorageError, require_extra
from itemcf_db.messages import redact_passwords

CONNECT_TIMEOUT_SECONDS = 15
SQLITE_BUSY_TIMEOUT_SECONDS = 30

# libpq quotes the parts of a malformed address in its errors, and would take a part of a password with an unescaped
# delimiter for the host or the database. This grammar admits only addresses in which the password is unambiguous.
_CHARACTER = r"(?:[^\s@/?%]|%(?!00)[0-9A-Fa-f]{2})"
_HOST = r"(?:[\w.%-]*|\[[\w:.%]+\])(?::\d{1,5})?"
_PARAMETER = rf"[a-z_]+=(?:(?![&=]){_CHARACTER}|/)*"
_POSTGRESQL_ADDRESS = re.compile(
    rf"(?P<location>postgres(?:ql)?://(?:{_CHARACTER}*@)?{_HOST}(?:,{_HOST})*(?:/{_CHARACTER}*)?)"
    rf"(?:\?(?P<parameters>{_PARAMETER}(?:&{_PARAMETER})*))?"
)


@dataclass(frozen=True)
class ExternalDatabase:
    dialect: Literal["PostgreSQL", "SQLite"]
    name: str  # For messages and stored source names. It has no password.
    uri: str = field(repr=False)

    def split_table_name(self, table: str) -> list[str]:
        """Return the schema, if `table` has one, and the table's own name. SQLite has no schemas."""
        return table.split(".", 1) if self.dialect == "PostgreSQL" else [table]


def is_postgresql_address(text: str) -> bool:
    return text.startswith(("postgresql://", "postgres://"))


def parse_postgresql_address(address: str) -> ExternalDatabase:
    match = _POSTGRESQL_ADDRESS.fullmatch(address)
    if not match or not address.isprintable() or re.search("%(?![0-9A-Fa-f]{2})|%00", address):
        raise OptionError(
            "Expected an address such as postgresql://USER@HOST:PORT/DATABASE?sslmode=require. In a name or a "
            "password, percent-encode spaces and the characters @ / ? & = %. The password can also be in PGPASSWORD."
        )
    # Of two values of a parameter, libpq uses the later one.
    parameters = "&".join(filter(None, (f"connect_timeout={CONNECT_TIMEOUT_SECONDS}", match["parameters"])))
    return ExternalDatabase("PostgreSQL", redact_passwords(match["location"]), f"{match['location']}?{parameters}")


def locate_sqlite_file(name: str, path: Path) -> ExternalDatabase:
    return ExternalDatabase("SQLite", name, path.absolute().as_uri())


@contextmanager
def open_transaction(database: ExternalDatabase, *, writes: bool) -> Iterator[Cursor]:
    """Yield a cursor in one transaction, which commits if the block succeeds. A driver's error is a StorageError."""
    is_postgresql = database.dialect == "PostgreSQL"
    with require_extra("database"):
        connect = connect_postgresql if is_postgresql else connect_sqlite  # The first use performs a lazy import.
    uri = database.uri if is_postgresql or writes else f"{database.uri}?mode=ro"
    try:
        with connect(uri) as connection, connection.cursor() as cursor:
            if is_postgresql:
                # At a stricter level, a DELETE would miss the rows that a writer committed while it waited for a lock.
                mode = t"ISOLATION LEVEL READ COMMITTED" if writes else t"READ ONLY"
                execute_statement(cursor, t"SET TRANSACTION {mode}")
            else:
                fetch_rows(cursor, f"PRAGMA busy_timeout = {round(SQLITE_BUSY_TIMEOUT_SECONDS * 1000)}")
                if writes:  # The driver's transaction is deferred, and so would not wait for another writer.
                    execute_statement(cursor, "ROLLBACK")
                    execute_statement(cursor, "BEGIN IMMEDIATE")
            yield cursor
            if writes:
                connection.commit()
    except AdbcError as error:
        raise StorageError(describe_driver_error(error)) from None  # Its text may have a part of the address.


def execute_statement(cursor: Cursor, statement: Statement) -> None:
    """Do not replace this with `executescript`, which commits first."""
    cursor.execute(str(render_sql(statement)))


def fetch_rows(cursor: Cursor, statement: Statement, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
    """Pass text values as `parameters`, for $1 and so on. A quoted literal is specific to DuckDB."""
    cursor.execute(str(render_sql(statement)), parameters)
    return cursor.fetchall()


def describe_driver_error(error: Exception) -> str:
    """Return the cause that the database reported, without the driver's prefixes and its copy of the statement."""
    message = str(error).split("\n")[0]
    if "URI query parameter" in message:  # It may be the rest of a password with an unescaped &.
        return "the address has a parameter that PostgreSQL does not define"
    return re.sub(r"^.*?\bERROR: +|^[A-Z_]+: (\[\w+\] )?(Failed to \w+ query: )?", "", message).rstrip(". ")
