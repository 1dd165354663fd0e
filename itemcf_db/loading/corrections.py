"""Order lines whose weight a later source corrects.

An order line is identified by its basket, user, item, event and time. A return, which has a negative weight, is a
separate line. One source may have several rows for a line. If a later source gives the line a new weight, its rows
replace the earlier ones; if it only repeats some of them, as an overlapping export does, nothing changes.
"""

from itemcf_db.catalog import models
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.fingerprints import CLICK_COLUMNS
from itemcf_db.loading.report import format_count
from itemcf_db.loading.source import SqlFragment

_STORED_INDEX = -1  # The source index of the rows in `clicks`.
_IS_ORDER_LINE = Sql("basket_id IS NOT NULL AND clicked_at IS NOT NULL")


def apply_corrections(
    context: LoadContext, incoming_table: Sql, duplicates_table: Sql, sources: list[ColumnMapping]
) -> None:
    """Delete the stored rows that `incoming_table` corrects, and add its obsolete rows to `duplicates_table`."""
    db = context.db
    if not db.has_rows(t"FROM {incoming_table} WHERE {_IS_ORDER_LINE}"):
        return
    lines_table = db.create_temp_table("order_lines", _select_conflicting_rows(incoming_table, duplicates_table))
    source_indices = db.fetch_rows(
        t"SELECT DISTINCT source_index FROM {lines_table} WHERE source_index > {_STORED_INDEX} ORDER BY ALL"
    )
    for (source_index,) in source_indices:
        _update_line_statuses(db, lines_table, source_index, sources[source_index])
    obsolete_rows = t"SELECT row_id FROM {lines_table} WHERE status <> 'current'"
    db.execute(t"INSERT INTO {duplicates_table} {obsolete_rows} AND source_index > {_STORED_INDEX}")
    deleted_count = db.fetch_value(
        t"DELETE FROM main.clicks WHERE rowid IN ({obsolete_rows} AND source_index = {_STORED_INDEX})"
    )
    if deleted_count:
        models.invalidate_stored_events(db)
    if replaced_count := db.fetch_value(t"SELECT count(*) FROM {lines_table} WHERE status = 'replaced'"):
        context.notes.append(
            f"Replaced {format_count(replaced_count, 'row')} for which a later source has the same basket, item and "
            "time, and another weight."
        )
    db.drop_temp_tables(lines_table)


def _select_conflicting_rows(incoming_table: Sql, duplicates_table: Sql) -> SqlFragment:
    return t"""
        WITH order_line_rows AS NOT MATERIALIZED (
            SELECT *, rowid AS row_id FROM {incoming_table}
            WHERE {_IS_ORDER_LINE} AND rowid NOT IN (FROM {duplicates_table})
            UNION ALL BY NAME
            SELECT {CLICK_COLUMNS}, clicked_at, load_id, {_STORED_INDEX} AS source_index, rowid AS row_id
            FROM main.clicks
            WHERE basket_id IS NOT NULL AND clicked_at >= (SELECT min(clicked_at) FROM {incoming_table})
        )
        SELECT *, 'current' AS status FROM cf_work.conflicting_order_lines('order_line_rows')
    """


def _update_line_statuses(db: Database, lines_table: Sql, source_index: int, mapping: ColumnMapping) -> None:
    """Mark the earlier rows that the source corrects as 'replaced', and its rows that add nothing as 'duplicate'."""
    # A file that is loaded again must not undo the corrections since its first load. Nor does it correct itself,
    # as when another `where` selects further rows of a line.
    is_same_file = t"kind = 'clicks' AND file_signature = {mapping.source.file_signature}"
    is_newer_stored = t"coalesce(load_id >= (SELECT min(load_id) FROM cf_work.loads WHERE {is_same_file}), false)"
    is_newer_incoming = t"source_index > {_STORED_INDEX} AND EXISTS (FROM cf_work.loads WHERE {is_same_file})"
    same_file_loads = t"""
        SELECT load_id FROM cf_work.loads GROUP BY load_id HAVING bool_and(coalesce({is_same_file}, false))
    """
    is_unweighted = "weight" not in mapping.roles
    db.execute(t"""
        WITH earlier AS (FROM {lines_table} WHERE source_index < {source_index} AND status = 'current'),
        incoming AS (FROM {lines_table} WHERE source_index = {source_index}),
        unconfirmed AS (
            FROM earlier ANTI JOIN incoming USING (line_id, weight) ANTI JOIN ({same_file_loads}) USING (load_id)
        ),
        protected AS (
            SELECT line_id FROM unconfirmed WHERE {is_unweighted} OR {is_newer_stored} OR {is_newer_incoming}
        ),
        added AS (FROM incoming ANTI JOIN earlier USING (line_id, weight) ANTI JOIN protected USING (line_id)),
        changes AS (
            SELECT source_index, row_id, 'replaced' AS status FROM unconfirmed SEMI JOIN added USING (line_id)
            UNION ALL
            SELECT source_index, row_id, 'duplicate' FROM incoming ANTI JOIN added USING (row_id)
        )
        UPDATE {lines_table} AS lines SET status = changes.status
        FROM changes WHERE lines.source_index = changes.source_index AND lines.row_id = changes.row_id
    """)
