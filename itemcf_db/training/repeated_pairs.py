"""Finding the user-item pairs that have several events, and storing each as one merged row."""

from string.templatelib import Template

import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import get_memory_limit

# A fetched row has a copy in DuckDB and one in NumPy, and the fetch may use only a part of the memory limit.
BYTES_PER_FETCHED_ROW = 400


def partition_by_key(db: Database, event_counts: Template, total_event_count: int, key_column: str) -> list[Template]:
    """Return conditions on `key_column` that split the events into partitions small enough to fetch.

    `event_counts` is a relation with the number of `events` of each key, in a column named `user_key`.
    """
    max_partition_size = get_memory_limit(db) // BYTES_PER_FETCHED_ROW
    if total_event_count <= max_partition_size:
        return [t"true"]
    key_ranges = db.fetch_rows(t"""
        SELECT min(user_key), max(user_key)
        FROM (SELECT *, sum(events) OVER (ORDER BY user_key) // {max_partition_size} AS part FROM {event_counts})
        GROUP BY part ORDER BY part
    """)
    return [t"{key_column:id} BETWEEN {first_key} AND {last_key}" for first_key, last_key in key_ranges]


def merge_repeated_pairs(db: Database, model: Model) -> int:
    """Fill the table `merged_pairs`, and return the number of events beyond the first of each pair."""
    schema = model.schema
    stats = model.stats
    key_type = t"UINTEGER" if stats.user_count * stats.item_count < 2**32 else t"BIGINT"
    pair_key = t"(user_key::{key_type} * {stats.item_count}::{key_type} + item_key::{key_type})"
    duplicates = []
    for condition in partition_by_key(db, t"{schema}.user_keys", stats.event_count, "user_key"):
        query = t"SELECT {pair_key} AS pair_key FROM {schema}.built_events WHERE {condition}"
        pair_keys = db.fetch_arrays(query, stats.event_count)["pair_key"]
        pair_keys.sort()  # Sorting finds the duplicates several times faster than a GROUP BY over all pairs.
        duplicates.append(pair_keys[1:][pair_keys[1:] == pair_keys[:-1]])
    duplicate_count = sum(map(len, duplicates))
    if not duplicate_count:
        db.execute(t"DELETE FROM {schema}.merged_pairs")
        return 0
    with db.register_table("cf_repeated_pairs", {"pair_key": np.concatenate(duplicates)}):
        db.execute(t"""
            CREATE OR REPLACE TABLE {schema}.merged_pairs AS
            WITH cf_repeated_events AS (FROM {schema}.built_events SEMI JOIN cf_repeated_pairs ON {pair_key} = pair_key)
            FROM {schema}.merge_events('cf_repeated_events')
        """)
    return duplicate_count
