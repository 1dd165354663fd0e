"""The thread limit, the memory limit and the choice of engine for one API call."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from itemcf_db.database.executor import SQL_LOG_LEVEL, Database, translate_error
from itemcf_db.database.instance import SettingOverrides
from itemcf_db.database.quoting import render_sql
from itemcf_db.errors import ItemCFError, LimitError, OptionError
from itemcf_db.messages import MessageSource, Option
from itemcf_db.options.execution import Resources, RunOptions, parse_size
from itemcf_db.progress import log

MIN_COMPILED_JOIN_ROWS = 4_000_000  # DuckDB finishes a smaller join in less time than importing Numba takes.
MIN_DUCKDB_BYTES = 64_000_000


@contextmanager
def apply_limits(db: Database, resources: Resources) -> Iterator[None]:
    """Apply the thread and memory limits of `resources` to DuckDB within the block."""
    # In a forked child, changing `threads` would wait forever for the parent's threads to exit.
    thread_count = None if db.instance.is_inherited else resources.threads
    with _override_setting(db, "threads", thread_count), _override_setting(db, "memory_limit", resources.memory_limit):
        yield


@contextmanager
def _override_setting(db: Database, name: str, value: int | None) -> Iterator[None]:
    """Set `name` to `value` within the block. All connections share the setting, so the latest running call wins."""
    if value is None:
        yield
        return
    instance = db.instance
    call_token = object()
    try:
        with instance.state_lock:
            if name not in instance.setting_overrides:
                instance.setting_overrides[name] = SettingOverrides(_read_setting(db, name))
            instance.setting_overrides[name].values_by_call[call_token] = value
            _write_setting(db, name, value)
        yield
    finally:
        with instance.state_lock, suppress(ItemCFError):
            _remove_override(db, name, call_token)


def _remove_override(db: Database, name: str, call_token: object) -> None:
    overrides = db.instance.setting_overrides.get(name)
    if overrides is None or call_token not in overrides.values_by_call:
        return
    del overrides.values_by_call[call_token]
    if not overrides.values_by_call:
        del db.instance.setting_overrides[name]
    if name == "memory_limit" or not db.instance.is_inherited:
        _write_setting(db, name, overrides.effective_value)


def _read_setting(db: Database, name: str) -> int:
    if name == "memory_limit":
        return get_memory_limit(db)
    return int(db.fetch_value(t"SELECT current_setting({name})"))


def _write_setting(db: Database, name: str, value: int) -> None:
    value_text = f"{value}B" if name == "memory_limit" else str(value)
    statement = render_sql(t"SET {name:sql} = {value_text}")
    log.log(SQL_LOG_LEVEL, "%s", statement)
    try:
        with db.connection.cursor() as cursor:  # The connection itself may be in an aborted transaction.
            cursor.execute(statement)
    except duckdb.Error as error:
        raise translate_error(error) from error


def get_memory_limit(db: Database) -> int:
    """Return the limit in bytes. DuckDB rounds it down to a tenth of a unit, so this is the smallest matching value."""
    amount, unit = db.fetch_value("SELECT current_setting('memory_limit')").split()
    if unit == "bytes":
        return int(amount)
    return math.ceil(float(amount) * 1024) * parse_size(f"1{unit}") // 1024


def require_memory(db: Database, required_bytes: float, job: MessageSource, remedy: MessageSource = "") -> int:
    """Return the memory limit, or raise LimitError if arrays of `required_bytes` do not fit in it alongside DuckDB.

    `job` is the subject of the error message. `remedy` continues its last sentence, "Raise memory_limit".
    """
    limit_bytes = get_memory_limit(db)
    if required_bytes + min(MIN_DUCKDB_BYTES, limit_bytes / 2) > limit_bytes:
        raise LimitError(
            t"{job} needs about {_format_size(required_bytes + MIN_DUCKDB_BYTES)} of memory, "
            t"and the limit is {_format_size(limit_bytes)}. Raise {Option('memory_limit')}{remedy}."
        )
    return limit_bytes


@contextmanager
def reserve_memory(
    db: Database, required_bytes: float, job: MessageSource, remedy: MessageSource = ""
) -> Iterator[None]:
    """Lower DuckDB's limit by `required_bytes` within the block, so that the limit covers DuckDB and arrays together.

    The parameters are those of `require_memory`. A reservation of up to a tenth of the limit is only checked.
    """
    limit_bytes = require_memory(db, required_bytes, job, remedy)
    duckdb_limit_bytes = int(limit_bytes - required_bytes) if required_bytes > limit_bytes / 10 else None
    with _override_setting(db, "memory_limit", duckdb_limit_bytes):
        yield


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def should_compile(run: RunOptions, joined_row_count: float) -> bool:
    """Whether to run a join that produces `joined_row_count` rows on the compiled engine instead of in SQL."""
    if run.scheduler and run.engine == "sql":
        raise OptionError(t"{Option('scheduler')} requires the compiled engine; got {Option('engine', 'sql')}.")
    if run.scheduler or run.engine == "compiled":
        return True
    return run.engine == "auto" and joined_row_count >= MIN_COMPILED_JOIN_ROWS
