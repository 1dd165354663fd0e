"""Stores ratings, clicks and impressions."""

from itemcf_db.database.quoting import join_sql
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.context import EVENT_KINDS, LoadContext
from itemcf_db.loading.deduplication import backfill_revenue, find_duplicates
from itemcf_db.loading.inference.column_names import STANDARD_NAMES, STORED_COLUMNS, normalize_name
from itemcf_db.loading.inference.value_parsers import cast_to_text, is_present
from itemcf_db.loading.items import warn_if_items_match_no_event
from itemcf_db.loading.report import WriteResult, format_count
from itemcf_db.loading.row_status import RowScan, RowStatus
from itemcf_db.loading.source import SqlFragment

# Above this, counting distinct pairs is a large share of the load time. `build` reports the count too.
MAX_ROWS_FOR_PAIR_COUNT = 2_000_000


def store_events(context: LoadContext, scans: list[RowScan], load_id: int) -> list[WriteResult]:
    """Append the rows that are not duplicates, and return one result for each of `scans`."""
    was_empty = not context.db.has_rows(t"FROM main.{context.kind:id}")
    if was_empty and len(scans) == 1:  # No row can be a duplicate, so no staging table is needed.
        row_count = _insert_events(context, t"({scans[0].select_rows()})", load_id)
        results = [WriteResult(valid_count=row_count, loaded_count=row_count)]
    else:
        results = _insert_without_duplicates(context, scans, load_id)
    warn_if_items_match_no_event(context.db)
    _note_missing_users(context, scans, results, load_id)
    loaded_count = sum(result.loaded_count for result in results)
    has_untimed_clicks = context.kind == "clicks" and any("time" not in scan.mapping.roles for scan in scans)
    if loaded_count and has_untimed_clicks and not was_empty:
        context.notes.append(
            "Clicks without times were appended to the stored clicks. For a newer copy of the same log, use --replace."
        )
    has_file = any(scan.source.path or scan.source.types is None for scan in scans)
    if context.kind in EVENT_KINDS and has_file and loaded_count <= MAX_ROWS_FOR_PAIR_COUNT:
        _note_duplicate_pairs_and_returns(context, load_id)
    return results


def _insert_events(context: LoadContext, from_clause: SqlFragment, load_id: int) -> int:
    columns = join_sql(", ", STORED_COLUMNS[context.kind].values())
    row_count: int = context.db.fetch_value(
        t"INSERT INTO main.{context.kind:id} ({columns}, load_id) SELECT {columns}, {load_id} FROM {from_clause}"
    )
    return row_count


def _insert_without_duplicates(context: LoadContext, scans: list[RowScan], load_id: int) -> list[WriteResult]:
    db = context.db
    queries = [scan.select_rows(t"{index} AS source_index") for index, scan in enumerate(scans)]
    incoming_table = db.create_temp_table("incoming", queries[0])
    for query in queries[1:]:
        db.execute(t"INSERT INTO {incoming_table} {query}")
    duplicates = find_duplicates(context, incoming_table, [scan.mapping for scan in scans])
    flagged_rows = (
        t"(SELECT *, rowid AS row_id, rowid NOT IN (FROM {duplicates.table}) AS is_new FROM {incoming_table})"
    )
    _insert_events(context, t"{flagged_rows} WHERE is_new ORDER BY row_id", load_id)
    backfill_revenue(context, incoming_table, [scan.mapping for scan in scans])
    row_counts = db.fetch_rows(
        t"SELECT source_index, count(*), count(*) FILTER (is_new) FROM {flagged_rows} GROUP BY source_index"
    )
    db.drop_temp_tables(incoming_table, duplicates.table)
    results = [WriteResult(valid_count=0, loaded_count=0, fingerprint="") for _ in scans]
    for index, valid_count, loaded_count in row_counts:
        results[index] = WriteResult(valid_count, loaded_count, duplicates.fingerprints.get(index, ""))
    return results


def _note_missing_users(context: LoadContext, scans: list[RowScan], results: list[WriteResult], load_id: int) -> None:
    anonymous_count = 0
    if any("basket" in scan.mapping.roles for scan in scans):
        anonymous_count = context.db.fetch_value(
            t"SELECT count(*) FROM main.clicks WHERE load_id = {load_id} AND user_id IS NULL"
        )
    if anonymous_count:
        context.notes.append(
            f"Kept {format_count(anonymous_count, 'row')} with a basket and no user, for `build --together basket`."
        )
    total_valid_count = max(sum(result.valid_count for result in results), 1)
    for scan, result in zip(scans, results, strict=True):
        # Stored rows do not record their source, so each source gets a proportional share of the anonymous rows.
        source_anonymous_count = anonymous_count * result.valid_count // total_valid_count
        with_user_count = result.valid_count - source_anonymous_count
        without_user_count = scan.excluded_counts[RowStatus.WITHOUT_USER] + source_anonymous_count
        if without_user_count > with_user_count / 10:
            with_user_count += scan.excluded_counts[RowStatus.FILTERED] + scan.excluded_counts[RowStatus.BAD]
            _suggest_user_columns(scan.mapping, with_user_count)


def _suggest_user_columns(mapping: ColumnMapping, with_user_count: int) -> None:
    """Add a note for each other user column that has an id in more than `with_user_count` rows."""
    context = mapping.context
    source = mapping.source
    used_indices = [index for role, index in mapping.roles.items() if role != "basket"]
    for index, name in enumerate(source.columns):
        if index in used_indices or normalize_name(name) not in STANDARD_NAMES["clicks"]["user"]:
            continue
        has_id = is_present(cast_to_text(source, index))
        if context.db.fetch_value(t"SELECT count(*) FROM {source.relation} WHERE {has_id}") > with_user_count:
            context.notes.append(f"{name} has an id in more rows. To use it, pass --user-col {name!r} --replace.")


def _note_duplicate_pairs_and_returns(context: LoadContext, load_id: int) -> None:
    loaded_rows = t"main.{context.kind:id} WHERE load_id = {load_id}"
    count_returns = t"count(*) FILTER (weight < 0)" if context.kind == "clicks" else t"0"
    [(row_count, return_count)] = context.db.fetch_rows(t"SELECT count(user_id), {count_returns} FROM {loaded_rows}")
    pair_count = context.db.fetch_value(
        t"SELECT count(*) FROM (SELECT DISTINCT user_id, item_id FROM {loaded_rows} AND user_id IS NOT NULL)"
    )
    if row_count > pair_count:
        rows = format_count(row_count - pair_count, "row")
        effect = "the latest rating counts" if context.kind == "ratings" else "a build merges them"
        context.notes.append(f"{rows} with the same user and item as another of this load: {effect}.")
    if return_count:
        rows = format_count(return_count, "row")
        context.notes.append(f"{rows} with a negative weight, as a return has: these subtract.")
