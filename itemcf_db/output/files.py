"""Writes the rows of a query to a file. The write is atomic, and never replaces the database or an input."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.errors import OptionError, StorageError
from itemcf_db.filesystem.atomic import write_atomically
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.filesystem.temporary import create_temporary_directory
from itemcf_db.loading import file_identity
from itemcf_db.messages import NAME, Command, Option
from itemcf_db.output import spreadsheets
from itemcf_db.output.control_characters import escape_control_characters
from itemcf_db.progress import progress_step
from itemcf_db.ranking.batch import format_id_cast
from itemcf_db.ranking.rows import OutputQuery

COPY_OPTIONS_BY_SUFFIX = frozendict(
    {
        ".csv": "FORMAT csv, HEADER",
        ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
        ".parquet": "FORMAT parquet",
        ".jsonl": "FORMAT json",
        ".ndjson": "FORMAT json",
        ".json": "FORMAT json, ARRAY",
    }
)
STANDARD_OUTPUT = "-"
ID_COLUMN_PATTERN = re.compile(r"(user|item|neighbor)_id|article_\d+")


class FileFormat(NamedTuple):
    suffix: str  # A key of COPY_OPTIONS_BY_SUFFIX.
    is_gzipped: bool


def write_query(
    db: Database,
    build_query: Callable[[Path], OutputQuery],
    path: str | os.PathLike[str],
    inputs: Any,
    escape_ids: bool,
) -> int:
    """Write the rows of a query to `path`, in the format of its suffix, and return the row count.

    `build_query` is called with a scratch directory once `path` is validated.
    `inputs` is the source, or the list of sources, that the call reads. `path` must not be one of them.
    """
    file_format = _parse_file_format(path)
    output_path = validate_output_path(db, path, *(inputs if isinstance(inputs, list | tuple) else [inputs]))
    copy_options = [COPY_OPTIONS_BY_SUFFIX[file_format.suffix], "USE_TMP_FILE false"]
    if file_format.is_gzipped:
        copy_options.append("COMPRESSION gzip")
    with progress_step("Exporting"), write_atomically(output_path) as temporary_path:
        query = build_query(temporary_path.parent)
        select_list = _build_select_list(db, query, file_format.suffix, escape_ids)
        row_count = db.fetch_value(
            t"COPY (SELECT {select_list} FROM ({query.sql})) TO {temporary_path} ({join_sql(', ', copy_options)})"
        )
        return int(row_count)


def write_standard_output(write_file: Callable[[Path], int]) -> int:
    """Print the CSV file that `write_file` writes, and return its row count. A failed export prints nothing."""
    with create_temporary_directory() as directory:
        path = directory / "rows.csv"
        row_count = write_file(path)
        sys.stdout.flush()
        with path.open("rb") as file:
            if sys.stdout.isatty():
                for line in file:
                    sys.stdout.buffer.write(escape_control_characters(line.decode().rstrip("\n")).encode() + b"\n")
            else:
                shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    return row_count


def validate_sqlite_path(db: Database, path: str | os.PathLike[str]) -> Path:
    """Return `path` resolved, or raise an error if it cannot be a SQLite file to export a table to."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if "://" in str(path) or str(path) == STANDARD_OUTPUT or suffix in COPY_OPTIONS_BY_SUFFIX:
        raise OptionError(t"{Option('table')} requires a SQLite file or a postgresql:// address as the output.")
    return _resolve_output_path(db, path)


def _parse_file_format(path: str | os.PathLike[str]) -> FileFormat:
    if "://" in str(path):  # The message omits the address, which may contain a password.
        raise OptionError(
            t"The output is an address, not a file. To write to PostgreSQL, use {Command('export', table=NAME)}."
        )
    file_name = Path(path).name.lower()
    is_gzipped = file_name.endswith(".gz")
    suffix = Path(file_name.removesuffix(".gz")).suffix
    if suffix not in COPY_OPTIONS_BY_SUFFIX or (is_gzipped and suffix == ".parquet"):
        raise OptionError(
            t"The output path {str(path)!r} must end in one of {', '.join(COPY_OPTIONS_BY_SUFFIX)}. "
            t"A text format may add .gz. To write to SQLite, use {Command('export', table=NAME)}."
        )
    return FileFormat(suffix, is_gzipped)


def _build_select_list(db: Database, query: OutputQuery, suffix: str, escape_ids: bool) -> Sql:
    """Return the columns to write. Only Parquet keeps ids as integers, and only CSV and TSV ids are escaped."""
    columns = [name for name, *_ in db.fetch_rows(t"DESCRIBE FROM ({query.sql})")]
    id_columns = [column for column in columns if ID_COLUMN_PATTERN.fullmatch(column)]
    text_id_columns = [column for column in id_columns if column not in query.integer_columns]

    expressions = {column: render_sql(t"{column:id}") for column in columns}
    for column in id_columns:
        expressions[column] = format_id_cast(column, suffix == ".parquet" and column in query.integer_columns)
    if suffix in (".csv", ".tsv"):
        if escape_ids:
            expressions |= {column: _format_escaped_column(column) for column in text_id_columns}
        elif _has_active_formula(db, query.sql, text_id_columns):
            spreadsheets.warn_about_unescaped_ids()
    return join_sql(", ", expressions.values())


def _format_escaped_column(column: str) -> Sql:
    is_formula = _format_prefix_match(column, spreadsheets.FORMULA_PATTERN)
    return render_sql(
        t"CASE WHEN {is_formula} THEN {spreadsheets.ESCAPE_PREFIX} || {column:id} ELSE {column:id} END AS {column:id}"
    )


def _has_active_formula(db: Database, query: Sql, columns: list[str]) -> bool:
    if not columns:
        return False
    condition = join_sql(
        " OR ", (_format_prefix_match(column, spreadsheets.ACTIVE_FORMULA_PATTERN) for column in columns)
    )
    return db.has_rows(t"FROM ({query}) WHERE {condition}")


def _format_prefix_match(column: str, pattern: str) -> Sql:
    anchored_pattern = f"^(?:{pattern})"
    return render_sql(t"regexp_matches({column:id}, {anchored_pattern})")


def validate_output_path(db: Database, path: str | os.PathLike[str], *other_inputs: Any) -> Path:
    """Return `path` resolved. Raise `StorageError` if it is the database, a loaded file or one of `other_inputs`."""
    output_path = _resolve_output_path(db, path)
    if not output_path.exists():
        return output_path
    loads = db.fetch_records("FROM cf_work.loads")
    input_paths = [*{load["path"] for load in loads}, *_expand_input_paths(other_inputs)]
    is_input = any(_is_same_file(output_path, input_path) for input_path in input_paths)
    if is_input or _matches_loaded_file(output_path, loads):
        raise StorageError(t"{path} is one of the inputs, so it is not overwritten. Choose another output path.")
    return output_path


def _resolve_output_path(db: Database, path: str | os.PathLike[str]) -> Path:
    output_path = resolve_path(path)
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise StorageError(t"Cannot write {path}: the output path must name a file in an existing directory.")
    if output_path.exists() and _is_same_file(output_path, db.path):
        raise StorageError(t"{path} is the database, so it is not overwritten. Choose another output path.")
    return output_path


def _expand_input_paths(sources: Iterable[Any]) -> list[str | Path]:
    """Return the paths among `sources`, and the files that each of them matches as a glob pattern."""
    paths: list[str | Path] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            pattern = resolve_path(source)
            paths += [pattern, *glob.glob(str(pattern), recursive=True)]  # noqa: PTH207 - the loader expands it so
    return paths


def _is_same_file(existing_path: Path, other_path: str | Path | None) -> bool:
    if not other_path or not os.path.exists(other_path):  # noqa: PTH110 - an unreadable directory must not raise
        return False
    return existing_path.samefile(other_path)


def _matches_loaded_file(path: Path, loads: list[dict[str, Any]]) -> bool:
    """Whether `path` is the source of one of `loads`, after a move, a copy or an append.

    A move to another disk keeps a file's size and modification time. A copy or an append keeps its first bytes.
    """
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    _, _, size_and_mtime = file_identity.read_file_signature(path).partition(":")
    first_bytes = file_identity.read_first_bytes(path)
    return any(
        str(load["file_signature"]).endswith(f":{size_and_mtime}")
        or file_identity.matches_prefix_digest(first_bytes, load.get("first_bytes"))
        for load in loads
    )
