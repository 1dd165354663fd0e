"""The first step of a build: integer keys for the ids, and the model's own copy of the events with those keys."""

from string.templatelib import Template
from typing import Literal, NamedTuple

from itemcf_db.catalog.events_view import create_events_view, fetch_first_payload, format_payload_literal
from itemcf_db.catalog.records import BuildStats, Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.errors import LimitError
from itemcf_db.options.model import ModelSettings

MAX_EVENTS = 4_000_000_000  # The kernel counts events in 32 bits.
ALL_EVENTS = Sql("cf_work.events()")


class _EventSource(NamedTuple):
    events_table: Sql
    extra_items_query: Template  # The `id` and `events` of the items that need a key even if no user has them.
    last_load_id: int


def index_events(
    db: Database, previous_model: Model, settings: ModelSettings, erased_users: tuple[str, ...] | None
) -> BuildStats:
    """Store the keys and the keyed events in the schema of `previous_model`, and return their counts.

    The events are the current ones or, with `erased_users`, those of `previous_model` except these users'.
    """
    schema = previous_model.schema
    source = _select_source(db, previous_model, settings, erased_users)
    user_ids = t"SELECT user_id AS id, 1 AS events FROM {source.events_table}"
    item_ids = t"""
        SELECT item_id AS id, 1 AS events FROM {source.events_table}
        UNION ALL SELECT id, events FROM ({source.extra_items_query})
    """
    _store_keys(db, schema, "user", user_ids)
    _store_keys(db, schema, "item", item_ids)
    _store_keyed_events(db, schema, source.events_table)
    (counts,) = db.fetch_records(t"""
        FROM (
            SELECT count(*) AS user_count, sum(events) AS event_count,
                cf_work.are_plain_integers(user_id) AS has_integer_user_ids
            FROM {schema}.user_keys
        ), (
            SELECT count(*) AS item_count, count(*) FILTER (events = 0) AS eventless_item_count FROM {schema}.item_keys
        ), (
            SELECT cf_work.are_plain_integers(item_id) AS has_integer_item_ids FROM {schema}.item_keys WHERE events > 0
        )
    """)
    stats = BuildStats(**counts, last_load_id=source.last_load_id)
    if stats.event_count > MAX_EVENTS:
        raise LimitError(
            f"A build supports at most {MAX_EVENTS:,} events; got {stats.event_count:,}. "
            "Delete the oldest events, or split the log."
        )
    return stats


def _select_source(
    db: Database, previous_model: Model, settings: ModelSettings, erased_users: tuple[str, ...] | None
) -> _EventSource:
    count_anonymous_events = settings.together == "basket"
    # The items of anonymous clicks always get a key, so that a build with `together="basket"` can reuse the keys.
    extra_items = t"""
        SELECT item_id AS id, 0 AS events, 0 AS load_id FROM items
        UNION ALL SELECT item_id, {int(count_anonymous_events)}, load_id FROM clicks WHERE user_id IS NULL
    """
    if erased_users is None:
        events = ALL_EVENTS
        if settings.fit_for == "last":
            events = render_sql(
                t"(WITH cf_events AS (FROM {events}) FROM cf_work.with_basket_steps('cf_events', true))"
            )
        return _EventSource(events, extra_items, db.fetch_value("SELECT nextval('cf_work.load_ids')"))
    schema = previous_model.schema
    last_load_id = previous_model.stats.last_load_id
    retained_events = db.create_temp_table("retained_events", t"FROM {schema}.retained_events({erased_users})")
    retained_items = db.create_temp_table(
        "retained_items",
        t"FROM ({extra_items}) SEMI JOIN {schema}.item_keys ON id = item_id WHERE load_id <= {last_load_id}",
    )
    return _EventSource(retained_events, t"FROM {retained_items}", last_load_id)


def _store_keys(db: Database, schema: Sql, side: Literal["user", "item"], ids_query: Template) -> None:
    order_by = t"ORDER BY {side:sql}_id" if db.path else t""
    db.execute(t"""
        CREATE OR REPLACE TABLE {schema}.{side:sql}_keys AS WITH cf_ids AS ({ids_query})
        SELECT id_key AS {side:sql}_key, id AS {side:sql}_id, events FROM cf_work.number_ids('cf_ids')
        {order_by}
    """)


def _store_keyed_events(db: Database, schema: Sql, events_table: Sql) -> None:
    """Store the columns that vary in `stored_events`. The view `built_events` adds the constant ones."""
    first_payload = fetch_first_payload(db, events_table)
    varying_columns = _find_varying_columns(db, events_table, first_payload)
    stored_columns = join_sql(", ", ["user_key", "item_key", *varying_columns, "arrival"])
    order_by = t"ORDER BY user_key" if db.path and not _is_sorted_by_user(db, events_table) else t""
    db.execute(t"""
        CREATE OR REPLACE TABLE {schema}.stored_events AS
        SELECT {stored_columns} FROM {events_table}
        JOIN {schema}.user_keys USING (user_id) JOIN {schema}.item_keys USING (item_id)
        {order_by}
    """)
    create_events_view(db, schema, first_payload)


def _is_sorted_by_user(db: Database, events_table: Sql) -> bool:
    """Whether a sample of the events is sorted by user, as MovieLens files are. A wrong answer affects only speed."""
    sample = t"SELECT (try_cast(user_id AS BIGINT), user_id) AS id FROM {events_table} WHERE arrival & 4095 = 0"
    return not db.fetch_rows(t"SELECT 1 FROM ({sample}) QUALIFY id < lag(id) OVER () LIMIT 1 OFFSET 8")


def _find_varying_columns(db: Database, events_table: Sql, first_row: dict[str, object]) -> list[str]:
    """Return each payload column in which some row differs from `first_row`.

    Most logs leave most columns empty. A constant needs no storage, and DuckDB optimizes away the work on it.
    """
    literals = {column: format_payload_literal(column, value) for column, value in first_row.items()}
    probes = []
    for column, literal in literals.items():
        # DuckDB evaluates conditions of this form from the table's statistics for most row groups.
        if first_row[column] is None:
            differs = t"{column:sql} IS NOT NULL"
        else:
            differs = t"{column:sql} <> {literal} OR {column:sql} IS NULL"
        probes.append(t"(SELECT true FROM {events_table} WHERE {differs} LIMIT 1) AS {column:sql}")
    (is_varying,) = db.fetch_records(t"SELECT {join_sql(', ', probes)}")
    return [column for column in literals if is_varying[column]]
