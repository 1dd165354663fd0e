"""Finds the incoming rows that the database already has.

Every rule compares with the rows that are stored now, so deleted rows can be loaded again.
"""

from collections.abc import Iterable
from typing import NamedTuple

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.corrections import apply_corrections
from itemcf_db.loading.fingerprints import (
    FINGERPRINT,
    SourceMatch,
    compute_fingerprints,
    compute_fingerprints_without_baskets,
    match_legacy_fingerprints,
)
from itemcf_db.loading.inference.column_names import STORED_COLUMNS
from itemcf_db.loading.report import format_count
from itemcf_db.loading.source import SqlFragment

_RATING_COLUMNS = tuple(STORED_COLUMNS["ratings"].values())
_IMPRESSION_COLUMNS = tuple(STORED_COLUMNS["impressions"].values())
# The columns that identify a click. A copy with another revenue, or without one, is still a duplicate.
_CLICK_COLUMNS = tuple(column for column in STORED_COLUMNS["clicks"].values() if column != "revenue")
_COLUMNS_WITHOUT_BASKET = tuple(column for column in _CLICK_COLUMNS if column != "basket_id")


class Duplicates(NamedTuple):
    table: Sql  # A temporary table with the `row_id` of each incoming row to exclude.
    fingerprints: dict[int, str]  # By source index.


def find_duplicates(context: LoadContext, incoming_table: Sql, sources: list[ColumnMapping]) -> Duplicates:
    """`incoming_table` has the stored columns, and a `source_index` into `sources`.

    For clicks, this also updates the stored rows that gain a basket, and deletes those that a source corrects.
    """
    duplicates_table = context.db.create_temp_table("duplicates", "SELECT NULL::BIGINT AS row_id LIMIT 0")
    if context.kind == "ratings":
        _find_duplicate_ratings(context.db, incoming_table, duplicates_table, sources)
        return Duplicates(duplicates_table, fingerprints={})
    if context.kind == "impressions":
        context.db.execute(t"INSERT INTO {duplicates_table} {_select_duplicate_impressions(incoming_table)}")
        return Duplicates(duplicates_table, fingerprints={})
    record_fingerprints(context.db)
    duplicates = Duplicates(duplicates_table, compute_fingerprints(context.db, incoming_table))
    _find_duplicate_clicks(context, incoming_table, duplicates, sources)
    return duplicates


def backfill_revenue(context: LoadContext, incoming_table: Sql, sources: list[ColumnMapping]) -> None:
    """Give each stored timed click without a revenue that of its copy in the last of `sources` that has one."""
    updated_count = 0
    for source_index, mapping in reversed(list(enumerate(sources))):
        if "revenue" not in mapping.roles:
            continue
        key_columns = _CLICK_COLUMNS if "basket" in mapping.roles else _COLUMNS_WITHOUT_BASKET
        columns = join_sql(", ", key_columns)
        # Equal clicks may have different revenues, so they are paired in order.
        numbered_columns = t"""
            {columns}, revenue, rowid AS row_id,
            row_number() OVER (PARTITION BY {columns} ORDER BY rowid) AS copy_number
        """
        updated_count += context.db.fetch_value(t"""
            WITH incoming AS (SELECT {numbered_columns} FROM {incoming_table} WHERE source_index = {source_index}),
            stored AS (
                SELECT {numbered_columns} FROM main.clicks WHERE clicked_at >= (SELECT min(clicked_at) FROM incoming)
            )
            UPDATE main.clicks SET revenue = incoming.revenue
            FROM stored JOIN incoming ON {_are_columns_equal([*key_columns, Sql("copy_number")])}
            WHERE clicks.rowid = stored.row_id AND stored.revenue IS NULL AND incoming.revenue IS NOT NULL
        """)
    if updated_count:
        context.notes.append(f"Added the revenue to {format_count(updated_count, 'stored row')} that had none.")


def record_fingerprints(db: Database) -> None:
    """Compute the fingerprints that earlier loads deferred. Call it before any change to the rows of those loads."""
    deferred_loads = (
        "SELECT load_id FROM cf_work.loads WHERE kind = 'clicks' AND fingerprint IS NULL AND loaded_rows > 0"
    )
    for (load_id,) in db.fetch_rows(deferred_loads):
        query = t"SELECT {FINGERPRINT} FROM main.clicks WHERE load_id = {load_id} AND clicked_at IS NULL"
        fingerprint = db.fetch_value(query) or ""
        db.execute(t"UPDATE cf_work.loads SET fingerprint = {fingerprint} WHERE load_id = {load_id}")


def _find_duplicate_ratings(
    db: Database, incoming_table: Sql, duplicates_table: Sql, sources: list[ColumnMapping]
) -> None:
    first_copies = _exclude_copies_in_call(db, incoming_table, Duplicates(duplicates_table, {}), sources)
    if matches := _match_earlier_loads(db, "ratings", first_copies):
        db.execute(t"INSERT INTO {duplicates_table} {_select_reloaded_ratings(incoming_table, matches)}")
    db.execute(t"""
        INSERT INTO {duplicates_table}
        WITH remaining_ratings AS (
            SELECT *, rowid AS row_id FROM {incoming_table} WHERE rowid NOT IN (FROM {duplicates_table})
        )
        FROM cf_work.unchanged_ratings('remaining_ratings')
    """)


def _find_duplicate_clicks(
    context: LoadContext, incoming_table: Sql, duplicates: Duplicates, sources: list[ColumnMapping]
) -> None:
    db = context.db
    first_copies = _exclude_copies_in_call(db, incoming_table, duplicates, sources)
    for index, fingerprint in compute_fingerprints_without_baskets(db, incoming_table).items():
        if index in first_copies:
            first_copies[index].add(fingerprint)
    matches = _match_earlier_loads(db, "clicks", first_copies)
    matches |= {match for match in match_legacy_fingerprints(db, incoming_table) if match.source_index in first_copies}
    _backfill_baskets(context, incoming_table, matches)
    apply_corrections(context, incoming_table, duplicates.table, sources)
    if matches:
        db.execute(t"INSERT INTO {duplicates.table} {_select_reloaded_untimed_clicks(incoming_table, matches)}")
    timed_duplicates = _select_duplicate_timed_clicks(incoming_table, duplicates.table, len(sources))
    db.execute(t"INSERT INTO {duplicates.table} {timed_duplicates}")


def _exclude_copies_in_call(
    db: Database, incoming_table: Sql, duplicates: Duplicates, sources: list[ColumnMapping]
) -> dict[int, set[str]]:
    """Exclude the rows of each source that repeats an earlier one of `sources`.

    Return the identifiers, which are the file signature and the fingerprint, of the other sources by source index.
    """
    first_copies = {}
    seen_identifiers: set[str] = set()
    for index, mapping in enumerate(sources):
        signature = mapping.source.file_signature
        identifiers = set(filter(None, (signature, duplicates.fingerprints.get(index))))
        if identifiers.isdisjoint(seen_identifiers):
            first_copies[index] = identifiers
        else:
            is_duplicate = t"source_index = {index}"
            if signature not in seen_identifiers:  # A fingerprint covers only the untimed clicks.
                is_duplicate += t" AND clicked_at IS NULL"
            db.execute(t"INSERT INTO {duplicates.table} SELECT rowid FROM {incoming_table} WHERE {is_duplicate}")
        seen_identifiers |= identifiers
    return first_copies


def _match_earlier_loads(db: Database, kind: str, identifiers_by_source: dict[int, set[str]]) -> set[SourceMatch]:
    earlier_loads = db.fetch_rows(t"SELECT load_id, file_signature, fingerprint FROM cf_work.loads WHERE kind = {kind}")
    return {
        SourceMatch(index, load_id)
        for index, identifiers in identifiers_by_source.items()
        for load_id, signature, fingerprint in earlier_loads
        if signature in identifiers or fingerprint in identifiers
    }


def _are_columns_equal(columns: Iterable[Sql]) -> Sql:
    """Return a join condition between the aliases `incoming` and `stored`, under which NULL equals NULL."""
    return join_sql(" AND ", (t"incoming.{column} IS NOT DISTINCT FROM stored.{column}" for column in columns))


def _build_matches_cte(matches: set[SourceMatch]) -> SqlFragment:
    rows = join_sql(", ", (t"({match.source_index}, {match.load_id})" for match in sorted(matches)))
    return t"source_matches (source_index, load_id) AS (VALUES {rows})"


def _backfill_baskets(context: LoadContext, incoming_table: Sql, matches: set[SourceMatch]) -> None:
    """Give each stored click without a basket the basket of its incoming copy, which then becomes a duplicate."""
    db = context.db
    if not db.has_rows(t"FROM {incoming_table} WHERE basket_id IS NOT NULL"):
        return
    if not db.has_rows("FROM main.clicks WHERE basket_id IS NULL"):
        return
    source_indices = sorted(match.source_index for match in matches)
    load_ids = sorted(match.load_id for match in matches)
    columns = join_sql(", ", _COLUMNS_WITHOUT_BASKET)
    is_same_click = _are_columns_equal(_COLUMNS_WITHOUT_BASKET)
    # Equal clicks may belong to different baskets, so they are paired in order.
    numbered_columns = t"""
        {columns}, basket_id, rowid AS row_id, row_number() OVER (PARTITION BY {columns} ORDER BY rowid) AS copy_number
    """
    updated_count = db.fetch_value(t"""
        WITH without_basket AS (
            SELECT {numbered_columns} FROM main.clicks AS stored
            SEMI JOIN {incoming_table} AS incoming ON ({is_same_click})
            WHERE basket_id IS NULL AND (clicked_at IS NOT NULL OR list_contains({load_ids}, load_id))
        ),
        with_basket AS (
            SELECT {numbered_columns} FROM {incoming_table} AS incoming
            ANTI JOIN main.clicks AS stored ON ({_are_columns_equal(_CLICK_COLUMNS)})
            WHERE basket_id IS NOT NULL AND (clicked_at IS NOT NULL OR list_contains({source_indices}, source_index))
        )
        UPDATE main.clicks SET basket_id = incoming.basket_id
        FROM without_basket AS stored JOIN with_basket AS incoming
            ON {is_same_click} AND incoming.copy_number IS NOT DISTINCT FROM stored.copy_number
        WHERE clicks.rowid = stored.row_id
    """)
    if updated_count:
        context.notes.append(f"Added the basket to {format_count(updated_count, 'stored row')} that had none.")


def _select_duplicate_impressions(incoming_table: Sql) -> SqlFragment:
    """An impression is a duplicate if an equal one is stored, or is in an earlier source of this call."""
    return t"""
        SELECT incoming.rowid FROM {incoming_table} AS incoming
        SEMI JOIN main.impressions AS stored ON ({_are_columns_equal(_IMPRESSION_COLUMNS)})
        UNION ALL
        SELECT rowid FROM {incoming_table}
        QUALIFY source_index > min(source_index) OVER (PARTITION BY {join_sql(", ", _IMPRESSION_COLUMNS)})
    """


def _select_reloaded_ratings(incoming_table: Sql, matches: set[SourceMatch]) -> SqlFragment:
    """The matched load may itself have skipped a rating as a duplicate, so a row of any older load counts too."""
    return t"""
        WITH {_build_matches_cte(matches)},
        incoming AS (
            SELECT user_id, item_id, rated_at, load_id, list(ratings.rowid) AS row_ids,
                arg_max(rating, ratings.rowid) AS rating
            FROM {incoming_table} AS ratings JOIN source_matches USING (source_index)
            GROUP BY source_index, load_id, user_id, item_id, rated_at
        )
        SELECT unnest(row_ids) FROM incoming SEMI JOIN main.ratings AS stored
            ON (stored.load_id <= incoming.load_id AND {_are_columns_equal(_RATING_COLUMNS)})
    """


def _select_reloaded_untimed_clicks(incoming_table: Sql, matches: set[SourceMatch]) -> SqlFragment:
    """An untimed click is a duplicate as many times as the matched loads still hold it."""
    columns = join_sql(", ", _CLICK_COLUMNS)
    return t"""
        WITH {_build_matches_cte(matches)},
        stored AS (
            SELECT source_index, {columns}, count(*) AS copy_count
            FROM main.clicks JOIN source_matches USING (load_id) WHERE clicked_at IS NULL GROUP BY ALL
        ),
        incoming AS (
            SELECT source_index, {columns}, list(rowid) AS row_ids FROM {incoming_table}
            WHERE source_index IN (SELECT source_index FROM source_matches) AND clicked_at IS NULL GROUP BY ALL
        )
        SELECT unnest(list_sort(row_ids)[:copy_count])
        FROM incoming JOIN stored
            ON incoming.source_index = stored.source_index AND {_are_columns_equal(_CLICK_COLUMNS)}
    """


def _select_duplicate_timed_clicks(incoming_table: Sql, duplicates_table: Sql, source_count: int) -> SqlFragment:
    """A timed click is a duplicate if an equal click is stored, or is in an earlier source of this call.

    An incoming click without a basket duplicates a stored click in any basket.
    """
    return t"""
        WITH incoming AS (
            SELECT *, rowid AS row_id FROM {incoming_table}
            WHERE clicked_at IS NOT NULL AND rowid NOT IN (FROM {duplicates_table})
        )
        SELECT row_id FROM incoming SEMI JOIN main.clicks AS stored ON (
            {_are_columns_equal(_COLUMNS_WITHOUT_BASKET)}
            AND (incoming.basket_id IS NULL OR incoming.basket_id = stored.basket_id)
        )
        UNION ALL
        SELECT row_id FROM incoming WHERE {source_count > 1}
        QUALIFY source_index > min(source_index) OVER (PARTITION BY {join_sql(", ", _CLICK_COLUMNS)})
    """
