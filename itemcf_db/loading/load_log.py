"""Records a load: its sources and how they were parsed in `cf_work.loads`, and its bad rows in `bad_rows`."""

from typing import Any, NamedTuple

from itemcf_db.errors import InputError
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.file_identity import compute_digest, matches_prefix_digest
from itemcf_db.loading.report import WriteResult
from itemcf_db.loading.row_status import RowScan
from itemcf_db.loading.source import SqlFragment
from itemcf_db.messages import Command, Option


class _ParseDigests(NamedTuple):
    """The columns `read_as` and `part` of `cf_work.loads`. Existing databases hold them, so they must stay stable."""

    read_as: str  # The roles and the format options.
    read_as_without_basket: str
    part: str  # The sheet, followed by the `where` condition.


def record_load(scan: RowScan, result: WriteResult, load_id: int) -> None:
    mapping = scan.mapping
    digests = _compute_parse_digests(mapping)
    if result.loaded_count and mapping.context.kind != "items":
        _validate_not_loaded_differently(mapping, result, load_id, digests)
    if "basket" in mapping.roles:
        _add_basket_to_earlier_loads(mapping, digests)
    if result.loaded_count or _is_new_file(mapping):
        _insert_load(mapping, result, load_id, digests)
    if scan.bad_rows_query is not None:
        _insert_bad_rows(mapping, scan.bad_rows_query)


def _compute_parse_digests(mapping: ColumnMapping) -> _ParseDigests:
    options = mapping.context.options
    formats = (options.layout, options.sep, options.encoding, options.header, options.decimal, options.time_format)
    # A source may be loaded again to add its revenue, which does not change how duplicates are recognized.
    roles = {role: index for role, index in mapping.roles.items() if role not in ("basket", "revenue")}
    read_as_without_basket = compute_digest(ascii((roles, formats)).encode())
    # The basket is a suffix, since a source may be loaded again with a basket column, which its rows then gain.
    basket_suffix = f" {mapping.roles['basket']}." if "basket" in mapping.roles else ""
    part = compute_digest(mapping.source.sheet.encode())
    if options.where:
        part += compute_digest(options.where.encode())
    return _ParseDigests(read_as_without_basket + basket_suffix, read_as_without_basket, part)


def _validate_not_loaded_differently(
    mapping: ColumnMapping, result: WriteResult, load_id: int, digests: _ParseDigests
) -> None:
    """Deduplication cannot recognize stored rows that are parsed again with other columns or formats."""
    db = mapping.context.db
    kind = mapping.context.kind
    earlier_loads = t"FROM cf_work.loads WHERE kind = {kind} AND load_id < {load_id} AND loaded_rows > 0"
    for load in db.fetch_records(earlier_loads):
        if not _is_same_source_parsed_differently(load, mapping, result, digests):
            continue
        if db.has_rows(t"FROM {kind:id} WHERE load_id = {load['load_id']}"):
            delete_command = Command("sql", f"DELETE FROM {kind} WHERE load_id = {load['load_id']}", write=True)
            raise InputError(
                t"{mapping.source.name} was loaded before with other columns or formats, so its rows would count "
                t"twice. Nothing was loaded. Pass {Option('replace', True)} to replace all {kind}, "
                t"or first delete the earlier load with {delete_command}."
            )


def _is_same_source_parsed_differently(
    load: dict[str, Any], mapping: ColumnMapping, result: WriteResult, digests: _ParseDigests
) -> bool:
    source = mapping.source
    if load["read_as"] is None:  # Format 1 stored no digests, but the same file must yield some duplicates.
        is_same_file = source.file_signature is not None and load["file_signature"] == source.file_signature
        is_partial = bool(source.sheet or mapping.context.options.where)
        return is_same_file and result.loaded_count == result.valid_count and not is_partial
    parts_overlap = digests.part.startswith(load["part"]) or load["part"].startswith(digests.part)
    is_parsed_alike = digests.read_as.startswith(load["read_as"])
    return parts_overlap and not is_parsed_alike and matches_prefix_digest(source.first_bytes, load["first_bytes"])


def _add_basket_to_earlier_loads(mapping: ColumnMapping, digests: _ParseDigests) -> None:
    """The rows of those loads have baskets now, so a later load with another basket column is a different parse."""
    db = mapping.context.db
    loads_without_basket = db.fetch_rows(t"""
        SELECT rowid, first_bytes FROM cf_work.loads
        WHERE read_as = {digests.read_as_without_basket} AND part = {digests.part}
    """)
    for row_id, first_bytes_digest in loads_without_basket:
        if matches_prefix_digest(mapping.source.first_bytes, first_bytes_digest):
            db.execute(t"UPDATE cf_work.loads SET read_as = {digests.read_as} WHERE rowid = {row_id}")


def _is_new_file(mapping: ColumnMapping) -> bool:
    source = mapping.source
    if source.path is None:
        return False
    return not mapping.context.db.has_rows(t"""
        FROM cf_work.loads
        WHERE kind = {mapping.context.kind} AND path = {source.path} AND file_signature = {source.file_signature}
    """)


def _insert_load(mapping: ColumnMapping, result: WriteResult, load_id: int, digests: _ParseDigests) -> None:
    source = mapping.source
    mapping.context.db.execute(t"""
        INSERT INTO cf_work.loads
            (load_id, kind, path, file_signature, fingerprint, loaded_rows, loaded_at, first_bytes, read_as, part)
        VALUES (
            {load_id}, {mapping.context.kind}, {source.path}, {source.file_signature}, {result.fingerprint},
            {result.loaded_count}, now(), {compute_digest(source.first_bytes)}, {digests.read_as}, {digests.part}
        )
    """)


def _insert_bad_rows(mapping: ColumnMapping, bad_rows_query: SqlFragment) -> None:
    context = mapping.context
    context.notes.append('To see the bad rows: itemcf-db sql "FROM bad_rows"')
    columns = t"kind, source, line, cause, user_id, content"
    context.db.execute(t"""
        INSERT INTO main.bad_rows ({columns})
        SELECT {context.kind}, {mapping.source.path or mapping.source.name}, * FROM ({bad_rows_query})
        EXCEPT SELECT {columns} FROM main.bad_rows ORDER BY line
    """)
