"""Resolves the `sources` argument to `Source` objects: globs, pipes, compression, and the reader for each file."""

import glob
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO
lazy from compression import bz2, gzip, lzma, zlib, zstd

from itemcf_db.database import external
from itemcf_db.errors import InputError, LimitError, OptionError, QueryError, StorageError
from itemcf_db.loading import file_identity
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_names import clear_generated_names
from itemcf_db.loading.inference.layout_hints import suggest_layout
from itemcf_db.loading.source import MAX_COLUMNS, Source
from itemcf_db.loading.sources.delimited import open_delimited
from itemcf_db.loading.sources.excel import open_workbook
from itemcf_db.loading.sources.external_tables import open_external_table
from itemcf_db.loading.sources.json_lines import open_json
from itemcf_db.loading.sources.layouts import expand_layout
from itemcf_db.loading.sources.text import open_text_file
from itemcf_db.loading.sources.typed_tables import open_object, open_parquet, open_query
from itemcf_db.messages import Option
from itemcf_db.options.loading import Query

# Each format's magic number, and how to open it. A zstd file may start with a skippable frame.
_DECOMPRESSORS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    rb"\x1f\x8b": lambda path: gzip.GzipFile(path),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda path: zstd.ZstdFile(path),
    rb"BZh\d(1AY&SY|\x17rE8P\x90)": lambda path: bz2.BZ2File(path),
    rb"\xfd7zXZ\x00": lambda path: lzma.LZMAFile(path),
}
_PARQUET_MAGIC_NUMBER = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_WORKBOOK_MAGIC_NUMBERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SQLITE_MAGIC_NUMBER = b"SQLite format 3\0"
_STANDARD_INPUT = "-"


def open_sources(context: LoadContext, sources: object) -> Iterator[Source]:
    arguments = sources if isinstance(sources, list | tuple) else [sources]
    options = context.options
    if not arguments and not options.query:
        raise InputError("There is nothing to load. Pass a file, or - for standard input.")
    has_database = False
    for name, argument in _expand_arguments(arguments):
        source = _open_source(context, name, argument)
        has_database |= source.is_database
        yield source
    if options.table and not has_database:
        raise OptionError(t"{Option('table')} requires a SQLite file or a postgresql:// address as the source.")
    if options.query and not has_database:
        yield _open_source(context, "the table", Query(options.query))


def _expand_arguments(arguments: Iterable[object]) -> Iterator[tuple[str, object]]:
    """Yield the name for messages, and the argument of `_open_source`, of each source."""
    for argument in arguments:
        if isinstance(argument, str) and external.is_postgresql_address(argument):
            database = external.parse_postgresql_address(argument)
            yield database.name, database
        elif isinstance(argument, str | os.PathLike):
            for path in _expand_glob(os.fsdecode(argument)):
                name = "standard input" if path == _STANDARD_INPUT else _replace_surrogates(path)
                yield name, path
        else:
            yield "the table", argument


def _open_source(context: LoadContext, name: str, argument: object) -> Source:
    try:
        match argument:
            case str():
                source = _open_path(context, name, argument)
            case external.ExternalDatabase():
                source = open_external_table(context, argument)
            case Query():
                source = open_query(context, argument)
            case _:
                source = open_object(context, argument)
        if context.options.layout != "rows":
            source = expand_layout(context, source)
    except (QueryError, StorageError) as error:
        terminator = "" if str(error).endswith(".") else "."
        raise InputError(t"Cannot read {name}: {error}{terminator}") from error
    except OSError as error:
        raise InputError(t"Cannot read {name}: {str(error.strerror or error).rstrip('. ')}.") from error
    except UnicodeError as error:
        raise InputError(t"Cannot read {name}: {error}. Pass its {Option('encoding')}.") from error
    if len(source.columns) > MAX_COLUMNS:
        raise LimitError(
            t"{name} has {len(source.columns):,} columns; the limit is {MAX_COLUMNS:,}. "
            t"Expected one row per event or item.{suggest_layout(context, source)}"
        )
    return replace(source, columns=clear_generated_names(source.columns))


def _expand_glob(pattern: str) -> list[str]:
    if re.match(r"[A-Za-z][\w+.-]+://", pattern):
        scheme = pattern.partition(":")[0]  # The rest may contain a password.
        raise InputError(
            t"Cannot load a {scheme}:// URL: except for a postgresql:// address, a load never uses the network. "
            t"Download the file first."
        )
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 - Path would raise for a file named ~x
    if pattern == _STANDARD_INPUT or os.path.lexists(pattern):
        return [pattern]
    paths = [] if "\0" in pattern else glob.glob(pattern, recursive=True)  # noqa: PTH207
    if not paths:
        raise InputError(t"There is no file {pattern}. Check the path.")
    # Later files win ties, so the order is natural: day10 follows day9.
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))


def _open_path(context: LoadContext, name: str, path_text: str) -> Source:
    # A pipe can be read only once, so it is copied to a file.
    if path_text == _STANDARD_INPUT:
        return _open_file(context, name, _copy_stream(context, sys.stdin.buffer))
    path = Path(path_text)
    if path.is_dir():
        raise InputError(t"{name} is a directory. Pass its files, or a pattern such as '{path / '*.csv'}'.")
    if not path.is_file():
        pipe = context.cleanup.enter_context(path.open("rb"))
        return _open_file(context, name, _copy_stream(context, pipe))
    path = path.resolve()
    printable_path = Path(_replace_surrogates(str(path)))
    readable_path = path
    if path != printable_path or (os.sep == "/" and "\\" in str(path)):  # DuckDB cannot open such a path.
        readable_path = context.create_temporary_path()
        readable_path.symlink_to(path)
    source = _open_file(context, name, readable_path)
    if source.is_database:  # The file has many tables, so its signature does not identify the rows.
        return source
    return replace(source, path=printable_path, file_signature=file_identity.read_file_signature(path))


def _replace_surrogates(path_text: str) -> str:
    return path_text.encode(errors="replace").decode()


def _copy_stream(context: LoadContext, stream: IO[bytes] | io.BufferedIOBase) -> Path:
    path = context.create_temporary_path()
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    return path


def _decompress_file(context: LoadContext, name: str, path: Path, first_bytes: bytes) -> Path:
    """Return the path of a decompressed copy, or `path` itself if the file is not compressed."""
    for magic_number, open_stream in _DECOMPRESSORS.items():
        if re.match(magic_number, first_bytes):
            try:
                with open_stream(path) as stream:
                    return _copy_stream(context, stream)
            except (EOFError, zlib.error, zstd.ZstdError, lzma.LZMAError) as error:
                raise InputError(t"Cannot read {name}: {str(error).rstrip('.')}. Copy or download it again.") from error
    return path


def _open_file(context: LoadContext, name: str, path: Path) -> Source:
    """Select the reader by the file's content, since a suffix may be wrong and a pipe has none."""
    first_bytes = file_identity.read_first_bytes(path)
    path = _decompress_file(context, name, path, first_bytes)
    decompressed_start = file_identity.read_first_bytes(path)
    if decompressed_start.startswith(_SQLITE_MAGIC_NUMBER):
        return open_external_table(context, external.locate_sqlite_file(name, path))
    if _PARQUET_MAGIC_NUMBER.match(decompressed_start):
        source = open_parquet(context, name, path)
    elif decompressed_start.startswith(_WORKBOOK_MAGIC_NUMBERS):
        source = open_workbook(context, name, path)
    else:
        file = open_text_file(name, path, context.options.encoding)
        json_source = None if context.options.sep else open_json(context, file)
        source = replace(json_source or open_delimited(context, file), sample_value=file.sample_value)
    return replace(source, first_bytes=first_bytes)
