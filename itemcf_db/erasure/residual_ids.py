"""Erases user ids outside the event tables: from the item catalog, the rejected rows and the logs.

The user's constraints on a table, such as NOT NULL or a foreign key, can reject an UPDATE. So each column is updated
in a separate transaction, and a failure is returned to the caller instead of being raised.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string.templatelib import Template

from itemcf_db.database.executor import Database
from itemcf_db.errors import ItemCFError
from itemcf_db.loading.inference.column_names import normalize_name

USER_COLUMN_NAME = re.compile(
    r"uid|custid|e?mail|(user|customer|visitor|member|client|account|buyer|shopper)(id|key|no|number|code|name|e?mail)?"
)
# A column with another name is a user column if this share of its values name a user who interacted with the item.
MIN_USER_VALUE_SHARE = 0.9
MIN_DISTINCTIVE_ID_LENGTH = 8
REDACTED_TEXT = "[forgotten]"
ITEMS_TABLE = "main.items"
# The tables whose text is redacted. Each maps to the columns that identify a row, which are exempt.
EXEMPT_COLUMNS_BY_TABLE = frozendict(
    {
        ITEMS_TABLE: ("item_id",),
        "main.bad_rows": ("kind",),
        "cf_work.loads": ("kind", "file_signature", "fingerprint"),
        "cf_work.build_log": ("model", "status"),
        "main.evaluations": (),
        "main.tuning_trials": (),
    }
)

type Failures = dict[str, ItemCFError]  # By the qualified name of the table or column that could not be cleared.


def clear_user_columns(db: Database, users: Sequence[str]) -> Failures:
    """Set `users` to NULL in each column of `items` that holds user ids.

    Call it outside a transaction, and before the events are deleted, because they identify such columns.
    """
    failures: Failures = {}
    with _record_failure(failures, ITEMS_TABLE):
        for column, *_ in db.fetch_rows("DESCRIBE main.items"):
            if column != "item_id":
                with _record_failure(failures, f"{ITEMS_TABLE}.{column}"):
                    _clear_user_column(db, column, users)
    return failures


def delete_bad_rows(db: Database, users: Sequence[str]) -> int:
    """Delete the rejected rows that belong to `users` or mention them, and return the number of deleted rows."""
    row_text = t"concat_ws(' ', content, cause)"
    unambiguous_ids = [user for user in users if _is_distinctive_id(user) or not user.isdigit()]
    deleted_count = db.fetch_value(t"""
        DELETE FROM main.bad_rows
        WHERE list_contains({users}, user_id)
            OR regexp_matches({row_text}, {_build_id_pattern(unambiguous_ids)})
            OR (user_id IS NULL AND regexp_matches({row_text}, {_build_id_pattern(users)}))
    """)
    return int(deleted_count)


def redact_mentions(db: Database, users: Sequence[str]) -> Failures:
    """Replace the distinctive ids among `users` with REDACTED_TEXT in all text. Call it outside a transaction."""
    failures: Failures = {}
    pattern = _build_id_pattern([user for user in users if _is_distinctive_id(user)])
    if pattern is None:
        return failures
    for table, exempt_columns in EXEMPT_COLUMNS_BY_TABLE.items():
        with _record_failure(failures, table):
            for column, column_type, *_ in db.fetch_rows(t"DESCRIBE {table:sql}"):
                if column not in exempt_columns:
                    with _record_failure(failures, f"{table}.{column}"):
                        _redact_column(db, table, column, column_type, pattern)
    return failures


@contextmanager
def _record_failure(failures: Failures, location: str) -> Iterator[None]:
    try:
        yield
    except ItemCFError as error:
        failures[location] = error


def _clear_user_column(db: Database, column: str, users: Sequence[str]) -> None:
    is_erased_user = t"list_contains({users}, {_cast_to_id(column)})"
    if db.has_rows(t"FROM main.items WHERE {is_erased_user}") and _is_user_column(db, column):
        db.execute(t"UPDATE main.items SET {column:id} = NULL WHERE {is_erased_user}")


def _is_user_column(db: Database, column: str) -> bool:
    """Whether `column` of `items` holds user ids, judging by its name or, as for a sales log, by its values."""
    if USER_COLUMN_NAME.fullmatch(normalize_name(column)):
        return True
    value = _cast_to_id(column)
    user_value_share = db.fetch_value(t"""
        SELECT avg(EXISTS (
            FROM cf_work.events() AS interactions
            WHERE interactions.item_id = items.item_id AND interactions.user_id = {value}
        )::INTEGER)
        FROM main.items WHERE {value} IS NOT NULL
    """)
    return user_value_share is not None and user_value_share >= MIN_USER_VALUE_SHARE


def _cast_to_id(column: str) -> Template:
    """Return `column` of `items` as an id, so that the number 7.0 equals the id '7'."""
    return rt"regexp_replace(items.{column:id}::VARCHAR, '^(\d+)\.0+$', '\1')"


def _redact_column(db: Database, table: str, column: str, column_type: str, pattern: str) -> None:
    if column_type == "VARCHAR":
        replacement = rf"\1{REDACTED_TEXT}\2"
        # Two passes are needed, because adjacent mentions can share the one delimiter between them.
        first_pass = t"regexp_replace({column:id}, {pattern}, {replacement}, 'g')"
        second_pass = t"regexp_replace({first_pass}, {pattern}, {replacement}, 'g')"
        new_value = t"nullif({second_pass}, {REDACTED_TEXT})"
    elif table == ITEMS_TABLE and ("VARCHAR" in column_type or column_type == "JSON"):
        new_value = t"NULL"  # A nested value is cleared entirely.
    else:
        return
    db.execute(
        t"UPDATE {table:sql} SET {column:id} = {new_value} WHERE regexp_matches({column:id}::VARCHAR, {pattern})"
    )


def _is_distinctive_id(user: str) -> bool:
    """Whether `user` identifies a person in any text, as an email address or a long code does, and "7" does not."""
    return "@" in user or (len(user) >= MIN_DISTINCTIVE_ID_LENGTH and bool(re.search(r"\d", user)))


def _build_id_pattern(users: Sequence[str]) -> str | None:
    """Return a regex for any of `users` as a whole word, plain or escaped as in JSON or CSV. None if there are none."""
    if not users:
        return None
    spellings = {spelling for user in users for spelling in (user, json.dumps(user)[1:-1], user.replace('"', '""'))}
    alternatives = "|".join(map(_escape_for_re2, sorted(spellings, key=len, reverse=True)))
    return rf"(^|[^\pL\pN]|\\[nrt])(?:{alternatives})($|[^\pL\pN])"


def _escape_for_re2(text: str) -> str:
    """Escape the ASCII punctuation in `text` for DuckDB's regex engine."""
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text)
