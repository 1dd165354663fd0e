"""Fingerprints: digests of a source's untimed clicks, which identify a copy of the source in any row order."""

from typing import NamedTuple

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.loading.source import SqlFragment

CLICK_COLUMNS = Sql("user_id, item_id, event, weight, basket_id")

# DuckDB's hash() collides on ordinary ids, so it cannot test equality. nullif avoids formatting the default weight.
_CLICK_TEXT = t"concat(user_id, chr(0), item_id, chr(0), event, chr(0), basket_id, chr(0), nullif(weight, 1))"
FINGERPRINT = t"'md5:' || sum((md5_number({_CLICK_TEXT}) >> 64)::UBIGINT)"  # An aggregate, which is NULL for no rows.
# Database formats 1 and 2 stored the sum of this hash over the clicks.
_LEGACY_HASH = t"hash(concat_ws(chr(0), user_id, item_id, event, chr(1) || basket_id), weight)"


class SourceMatch(NamedTuple):
    """An incoming source, and an earlier load of the same source."""

    source_index: int
    load_id: int


def compute_fingerprints(db: Database, incoming_table: Sql) -> dict[int, str]:
    """Return the fingerprint of each source that has untimed clicks, by source index."""
    query = t"SELECT source_index, {FINGERPRINT} FROM {incoming_table} WHERE clicked_at IS NULL GROUP BY source_index"
    return dict(db.fetch_rows(query))


def compute_fingerprints_without_baskets(db: Database, incoming_table: Sql) -> dict[int, str]:
    """Return the fingerprint that each source with baskets would have had in a load without them."""
    query = t"""
        SELECT source_index, {FINGERPRINT} FROM {_remove_baskets(incoming_table)}
        WHERE clicked_at IS NULL
            AND source_index IN (SELECT source_index FROM {incoming_table} WHERE basket_id IS NOT NULL)
        GROUP BY source_index
    """
    return dict(db.fetch_rows(query))


def match_legacy_fingerprints(db: Database, incoming_table: Sql) -> set[SourceMatch]:
    """Return the loads of format 1 or 2 that had the untimed clicks of an incoming source."""
    legacy_loads = t"FROM cf_work.loads WHERE kind = 'clicks' AND regexp_full_match(fingerprint, '[0-9]+')"
    if not db.has_rows(legacy_loads):
        return set()
    matches = set()
    for clicks in (incoming_table, _remove_baskets(incoming_table)):
        candidates = db.fetch_rows(t"""
            SELECT DISTINCT source_index, load_id FROM ({legacy_loads}) JOIN (
                SELECT source_index, sum({_LEGACY_HASH})::VARCHAR AS fingerprint
                FROM {clicks} WHERE clicked_at IS NULL GROUP BY source_index
            ) USING (fingerprint)
        """)
        for match in map(SourceMatch._make, candidates):
            if not _has_hash_collision(db, clicks, match):
                matches.add(match)
    return matches


def _remove_baskets(incoming_table: Sql) -> SqlFragment:
    """Return the clicks as a load without baskets would have stored them, which excludes anonymous users."""
    return t"(SELECT * REPLACE (NULL::VARCHAR AS basket_id) FROM {incoming_table} WHERE user_id IS NOT NULL)"


def _has_hash_collision(db: Database, incoming_clicks: SqlFragment, match: SourceMatch) -> bool:
    """Return whether a click that is only incoming has the legacy hash of a click that is only stored.

    The two sides may differ without a collision: rows may have been deleted, and one load may have had several sources.
    """
    return db.has_rows(t"""
        WITH incoming AS (
            SELECT {CLICK_COLUMNS} FROM {incoming_clicks}
            WHERE source_index = {match.source_index} AND clicked_at IS NULL
        ),
        stored AS (SELECT {CLICK_COLUMNS} FROM main.clicks WHERE load_id = {match.load_id} AND clicked_at IS NULL)
        SELECT {_LEGACY_HASH} FROM (FROM incoming EXCEPT ALL FROM stored)
        INTERSECT
        SELECT {_LEGACY_HASH} FROM (FROM stored EXCEPT ALL FROM incoming)
    """)
