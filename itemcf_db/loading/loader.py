"""The entry points of the loader: `load_sources` stores sources, and `stage_sources` reads them into a temporary table.

Both open the sources (`sources/`), map their columns to roles (`column_mapping.py`), and write in up to two passes:

1. The fast path (`fast_path.py`) streams the rows into the target, and rolls back at the first row that is not valid.
2. The tolerant pass (`validation.py`) gives every row a status, and then writes the valid rows.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from itemcf_db import progress
from itemcf_db.catalog import installer, models
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.errors import ErrorCode, InputError, OptionError, QueryError
from itemcf_db.loading.column_mapping import ColumnMapping, map_columns, switch_to_tolerant_parser
from itemcf_db.loading.context import EVENT_KINDS, Kind, LoadContext
from itemcf_db.loading.deduplication import record_fingerprints
from itemcf_db.loading.events import store_events
from itemcf_db.loading.fast_path import build_fast_scan
from itemcf_db.loading.inference.column_names import STORED_COLUMNS
from itemcf_db.loading.items import store_items
from itemcf_db.loading.load_log import record_load
from itemcf_db.loading.report import LoadReport, WriteResult
from itemcf_db.loading.row_status import RowScan, RowStatus
from itemcf_db.loading.sources.opening import open_sources
from itemcf_db.loading.validation import validate_rows
from itemcf_db.messages import Command, Option
from itemcf_db.options.loading import LoadOptions, get_column_option

type Writer = Callable[[LoadContext, list[RowScan]], list[WriteResult]]

MAX_ROWS_FOR_EAGER_FINGERPRINT = 2_000_000


def load_sources(db: Database, kind: Kind, sources: object, options: LoadOptions) -> LoadReport:
    """Append the rows of `sources` to the table `kind`, atomically.

    `sources` is one source or a list: a path, a glob, "-", a pandas, Polars or Arrow table, a sparse matrix,
    a DuckDB relation or a `Query`. Call it outside any transaction, since each pass needs its own.
    """
    _validate_options(kind, options)
    if kind == "impressions":
        installer.require_impressions_table(db, installs=True)
    return _run_passes(LoadContext(db, kind, options), sources, _store_rows)


class StagedRows(NamedTuple):
    table: Sql
    report: LoadReport


def stage_sources(db: Database, kind: Kind, sources: object, options: LoadOptions) -> StagedRows:
    """Read `sources`, in order and with duplicates, into a temporary table."""
    tables: list[Sql] = []  # One for each pass that gets as far as creating it.

    def stage_rows(_context: LoadContext, scans: list[RowScan]) -> list[WriteResult]:
        table = db.create_temp_table(f"staged_{kind}", scans[0].select_rows())
        tables.append(table)
        row_counts = [db.fetch_value(t"SELECT count(*) FROM {table}")]
        row_counts += [db.fetch_value(t"INSERT INTO {table} {scan.select_rows()}") for scan in scans[1:]]
        return [WriteResult(valid_count=row_count, loaded_count=row_count) for row_count in row_counts]

    report = _run_passes(LoadContext(db, kind, options), sources, stage_rows)
    return StagedRows(tables[-1], report)


def _validate_options(kind: Kind, options: LoadOptions) -> None:
    all_roles = {role for roles in STORED_COLUMNS.values() for role in roles}
    for role in sorted(all_roles - STORED_COLUMNS[kind].keys()):
        if options.get_column(role) not in (None, "none"):
            raise OptionError(t"{get_column_option(role)} does not apply to {kind}. Omit it.")
    supports_layout = kind == "clicks" or (kind == "ratings" and options.layout == "matrix")
    if options.layout != "rows" and not supports_layout:
        raise OptionError(t"{Option('layout', options.layout)} cannot produce {kind}. Load the file as clicks.")


def _run_passes(context: LoadContext, sources: object, writer: Writer) -> LoadReport:
    with progress.progress_step(f"Loading {context.kind}"), context.cleanup:
        mappings = [map_columns(context, source) for source in open_sources(context, sources)]
        # Most sources are clean, so the fast path suffices. Items and `where` always need each row's status.
        if context.options.where is None and context.kind != "items":
            outcome = _run_fast_path(context, mappings, writer)
            if isinstance(outcome, LoadReport):
                return outcome
            if _has_strict_reader_failed(mappings, outcome):
                mappings = [switch_to_tolerant_parser(mappings[0])]
        return _run_tolerant_pass(context, mappings, writer)


def _run_fast_path(context: LoadContext, mappings: list[ColumnMapping], writer: Writer) -> LoadReport | QueryError:
    """Return the report, or the error that rolled the pass back."""
    try:
        return _write_atomically(context, [build_fast_scan(mapping) for mapping in mappings], writer)
    except QueryError as error:
        return error


def _has_strict_reader_failed(mappings: list[ColumnMapping], error: QueryError) -> bool:
    """Return whether DuckDB's reader failed on the only source. It would fail again in the tolerant pass."""
    if len(mappings) > 1 or mappings[0].source.tolerant_fallback is None:
        return False
    return error.code != ErrorCode.REJECTED_ROW


def _run_tolerant_pass(context: LoadContext, mappings: list[ColumnMapping], writer: Writer) -> LoadReport:
    scans = [validate_rows(mapping) for mapping in mappings]
    try:
        return _write_atomically(context, scans, writer)
    except QueryError as error:  # A corrupt column that validation did not read, or a user's constraint.
        names = ", ".join(scan.source.name for scan in scans[:3])
        raise InputError(t"Cannot load {names}: {error}. Nothing was loaded.") from error


def _write_atomically(context: LoadContext, scans: list[RowScan], writer: Writer) -> LoadReport:
    with context.db.transaction():
        results = writer(context, scans)
        return _build_report(context, scans, results)


def _store_rows(context: LoadContext, scans: list[RowScan]) -> list[WriteResult]:
    kind = context.kind
    load_id = context.db.fetch_value("SELECT nextval('cf_work.load_ids')")
    if context.options.replace:
        _delete_stored_rows(context.db, kind)
    results = store_items(context, scans) if kind == "items" else store_events(context, scans, load_id)
    if context.options.replace and not any(result.valid_count for result in results):
        delete_command = Command("sql", f"DELETE FROM {kind}", write=True)
        raise InputError(
            t"{scans[0].source.name} has no rows to load, so {Option('replace', True)} would only empty {kind}. "
            t"Nothing was changed. To empty the table, run {delete_command}."
        )
    for scan, result in zip(scans, results, strict=True):
        record_load(scan, result, load_id)
    if kind == "clicks" and not _can_defer_fingerprint(context.db, scans[0], results[0]):
        record_fingerprints(context.db)
    return results


def _delete_stored_rows(db: Database, kind: Kind) -> None:
    db.execute(t"DELETE FROM main.{kind:id}; DELETE FROM main.bad_rows WHERE kind = {kind}")
    db.execute(t"DELETE FROM cf_work.loads WHERE kind = {kind}")
    if kind in EVENT_KINDS:
        models.invalidate_stored_events(db)


def _can_defer_fingerprint(db: Database, scan: RowScan, result: WriteResult) -> bool:
    """Return whether the next write may compute the fingerprint.

    No other client can write to an in-memory database, and a large file is identified by its file signature.
    """
    if db.path is None:
        return True
    return scan.source.file_signature is not None and result.loaded_count > MAX_ROWS_FOR_EAGER_FINGERPRINT


def _build_report(context: LoadContext, scans: list[RowScan], results: list[WriteResult]) -> LoadReport:
    excluded_counts = sum((scan.excluded_counts for scan in scans), Counter[RowStatus]())
    valid_count = sum(result.valid_count for result in results)
    loaded_count = sum(result.loaded_count for result in results)
    return LoadReport(
        kind=context.kind,
        read=valid_count + excluded_counts.total(),
        loaded=loaded_count,
        repeated=valid_count - loaded_count,
        without_user=excluded_counts[RowStatus.WITHOUT_USER],
        filtered=excluded_counts[RowStatus.FILTERED],
        bad=excluded_counts[RowStatus.BAD],
        sources=tuple((scan.source.name, scan.mapping.format_description()) for scan in scans),
        notes=tuple(dict.fromkeys(context.notes)),
        sample_values=tuple((scan.source.name, scan.source.sample_value) for scan in scans if scan.source.sample_value),
    )
