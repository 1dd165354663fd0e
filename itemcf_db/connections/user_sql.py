"""Runs user SQL: read-only unless `write` is set, and in one transaction when it writes."""

import re
from collections.abc import Callable
from contextlib import suppress

import duckdb

from itemcf_db.catalog import models
from itemcf_db.database.executor import Database
from itemcf_db.database.parameters import Parameters, substitute_parameters
from itemcf_db.errors import ErrorCode, ItemCFError, OptionError
from itemcf_db.messages import Command, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.parsers import parse_text
from itemcf_db.progress import log, progress_step

# A read-only transaction blocks all other writes, but these statements can write files or end the transaction.
READ_ONLY_BYPASS_TYPES = frozenset(
    ("COPY", "COPY_DATABASE", "EXPORT", "ATTACH", "DETACH", "LOAD", "UPDATE_EXTENSIONS", "TRANSACTION")
)
# These statements manage transactions themselves, or cannot run inside one.
AUTOCOMMIT_TYPES = frozenset(("TRANSACTION", "VACUUM", "DETACH"))
WORD = re.compile(rb"(\w+)")
WORD_OR_QUOTED_NAME = re.compile(rb'"?(\w+)')
# Matches the words of a statement that may modify stored events. The table name can have up to two qualifiers.
EVENT_MODIFICATION = re.compile(
    r"\b(delete from|update|(merge|replace) into|truncate|(drop|alter|replace) table( if exists)?|rename to)"
    r" (\w+ ){0,2}(ratings|clicks)\b"
    r"|\binto (\w+ ){0,2}(ratings|clicks)\b.* (load_id|do update)\b"
    r"|^(execute|import)\b"
)
WRITE_REQUIRED_MESSAGE = t"This statement writes, and {Command('sql')} is read-only without {Option('write', True)}."


def run_user_sql[T](db: Database, query: str, params: Parameters | None, write: bool, fetch: Callable[[str], T]) -> T:
    """Run the statements of `query` through `fetch`, which returns the result of the last one."""
    query = parse_option(Option("sql", flag="QUERY"), parse_text, query)
    if params is None:
        return _run_statements(db, query, write, fetch)
    with substitute_parameters(db, query, params) as substituted_query:
        return _run_statements(db, substituted_query, write, fetch)


def _run_statements[T](db: Database, query: str, write: bool, fetch: Callable[[str], T]) -> T:
    statements = db.run_operation(lambda: db.connection.extract_statements(query))
    if not statements:
        raise OptionError('The query is empty. Give a query, such as "FROM neighbors LIMIT 5".')
    if not write and any(map(_can_bypass_read_only, statements)):
        raise OptionError(WRITE_REQUIRED_MESSAGE, code=ErrorCode.READ_ONLY)

    def fetch_result() -> T:
        return fetch(db.grant_file_access(query))

    try:
        with progress_step("Running the query"):
            if not write:
                return _run_read_only(db, fetch_result)
            modifies_events = _can_modify_stored_events(db, statements)
            if any(map(_is_autocommit_only, statements)):
                return _run_in_autocommit(db, fetch_result, modifies_events)
            return _run_in_transaction(db, fetch_result, modifies_events)
    except BaseException:
        _roll_back_transaction(db)
        raise


def _run_read_only[T](db: Database, fetch_result: Callable[[], T]) -> T:
    db.execute("BEGIN TRANSACTION READ ONLY")
    try:
        result = fetch_result()
        db.execute("COMMIT")
    except ItemCFError as error:
        if error.code is ErrorCode.READ_ONLY:
            raise OptionError(WRITE_REQUIRED_MESSAGE, code=error.code) from error
        raise
    return result


def _run_in_transaction[T](db: Database, fetch_result: Callable[[], T], modifies_events: bool) -> T:
    with db.transaction():
        result = fetch_result()
        if modifies_events:
            models.invalidate_stored_events(db)
    return result


def _run_in_autocommit[T](db: Database, fetch_result: Callable[[], T], modifies_events: bool) -> T:
    if modifies_events:  # This comes first, because the statements may commit a change and then fail.
        with db.transaction():
            models.invalidate_stored_events(db)
    result = fetch_result()
    if _roll_back_transaction(db):
        log.warning("The transaction had no COMMIT, so it was rolled back.")
    return result


def _roll_back_transaction(db: Database) -> bool:
    """Roll back the open transaction, and return whether there was one."""
    with suppress(ItemCFError):
        db.execute("ROLLBACK")
        return True
    return False


def _can_bypass_read_only(statement: duckdb.Statement) -> bool:
    if statement.type.name in READ_ONLY_BYPASS_TYPES:
        return True
    # COPY ... TO can be nested in a WITH, an EXPLAIN ANALYZE or a PREPARE.
    words = _extract_words(statement.query)
    return "copy" in words and "to" in words[words.index("copy") :]


def _is_autocommit_only(statement: duckdb.Statement) -> bool:
    if statement.type.name == "CALL":
        return "checkpoint" in _extract_words(statement.query)
    return statement.type.name in AUTOCOMMIT_TYPES


def _can_modify_stored_events(db: Database, statements: list[duckdb.Statement]) -> bool:
    """Whether `statements` may update or delete a row of `ratings` or `clicks`, directly or through a trigger."""
    triggers = db.fetch_rows("SELECT sql FROM duckdb_triggers() WHERE database_name = current_database()")
    texts = [statement.query for statement in statements] + [definition for (definition,) in triggers]
    return any(EVENT_MODIFICATION.search(" ".join(_extract_words(text, WORD_OR_QUOTED_NAME))) for text in texts)


def _extract_words(sql: str, word_pattern: re.Pattern[bytes] = WORD) -> list[str]:
    """Return the tokens of `sql` that match `word_pattern`, in lowercase. Strings and comments are omitted."""
    encoded = sql.encode()
    matches = (word_pattern.match(encoded, offset) for offset, _ in duckdb.tokenize(sql))
    return [match[1].decode().lower() for match in matches if match]
