"""The view `built_events`, which adds the constant columns to those that a build stores in `stored_events`."""

from collections.abc import Mapping
from string.templatelib import Template

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, join_sql

PAYLOAD_COLUMN_TYPES = frozendict(rating="DOUBLE", event="VARCHAR", weight="DOUBLE", happened_at="TIMESTAMP")


def fetch_first_payload(db: Database, events_table: Statement) -> dict[str, object]:
    """Return the payload columns of the first row of `events_table`."""
    (first_row,) = db.fetch_records(t"SELECT {join_sql(', ', PAYLOAD_COLUMN_TYPES)} FROM {events_table:sql} LIMIT 1")
    return first_row


def format_payload_literal(column: str, value: object) -> Template:
    return t"{value}::{PAYLOAD_COLUMN_TYPES[column]:sql}"


def create_events_view(db: Database, schema: Sql, first_payload: Mapping[str, object]) -> None:
    """Create the view. Each payload column that `stored_events` lacks has its value in `first_payload`."""
    stored_columns = {name for name, *_ in db.fetch_rows(t"DESCRIBE {schema}.stored_events")}
    payload_columns = (
        column if column in stored_columns else t"{format_payload_literal(column, value)} AS {column:sql}"
        for column, value in first_payload.items()
    )
    db.execute(t"""
        CREATE OR REPLACE VIEW {schema}.built_events AS
        SELECT user_key, item_key, {join_sql(", ", payload_columns)}, arrival FROM {schema}.stored_events
    """)
