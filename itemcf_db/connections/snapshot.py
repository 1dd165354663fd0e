"""A snapshot reads a private copy of a database file, holds no lock on the file, and refreshes when it changes."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from itemcf_db.catalog import models
from itemcf_db.connections.opening import copy_database, open_database, require_file
from itemcf_db.database.connect import DATABASE_ALIAS, open_second_connection
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import apply_limits
from itemcf_db.errors import ItemCFError, StorageError
from itemcf_db.filesystem.paths import replace_path_in_error
from itemcf_db.filesystem.signature import DATABASE_SUFFIX, FileSignature, get_inode, is_stable, read_signature
from itemcf_db.filesystem.temporary import create_temporary_directory
from itemcf_db.messages import CLI_STYLE, Command
from itemcf_db.options.execution import Resources
from itemcf_db.progress import log

DEBOUNCE_SECONDS = 0.05  # A file is copied only after it has been unchanged for this long.
COPY_TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.25
RETRY_SECONDS = 10.0  # The delay before a rejected file is copied again, unless it changes first.

type Validator = Callable[[Database], None]


class _DatabaseCopy:
    """One copy of the file, with a pool of connections. It closes and deletes itself when no call references it."""

    def __init__(self, signature: FileSignature) -> None:
        self.signature = signature  # The signature and the inode are those of the source file.
        self.inode = get_inode(signature)
        self.version = object()
        self.pool_lock = threading.Lock()
        self._idle_connections: list[Database] = []
        self._exit_stack = ExitStack()
        self.close = weakref.finalize(self, self._exit_stack.close)

    def load_file(self, source: Path, resources: Resources, validate: Validator) -> bool:
        """Copy, open and validate `source`. Returns False if `source` changed while it was being copied."""
        copy_path = self._exit_stack.enter_context(create_temporary_directory()) / f"{DATABASE_ALIAS}.duckdb"
        if not self._copy_file(source, copy_path):
            return False
        try:
            self._root_connection = self._exit_stack.enter_context(closing(open_database(copy_path, read_only=True)))
            self._exit_stack.enter_context(apply_limits(self._root_connection, resources))
            with suppress(OSError):  # If open files can be unlinked, even a killed process leaves no copy behind.
                for path in copy_path.parent.glob(f"{copy_path.name}*"):
                    path.unlink()
            with self.acquire_connection() as db:
                validate(db)
        except ItemCFError as error:
            raise replace_path_in_error(error, copy_path, source) from error
        return True

    def _copy_file(self, source: Path, copy_path: Path) -> bool:
        """Return whether the copy is consistent, which it is if `source` still has the same signature."""
        try:
            if sys.platform == "linux":  # An open descriptor prevents a replacement file from reusing the inode.
                self._exit_stack.callback(os.close, os.open(source, os.O_PATH))
            copy_database(source, copy_path, self.signature)
        except OSError as error:
            if sys.platform == "win32" and isinstance(error, PermissionError):  # A writer has the file locked.
                return False
            if read_signature(str(source)) == self.signature:
                raise StorageError(f"Cannot copy {source} for a snapshot: {error.strerror}.") from error
        return read_signature(str(source)) == self.signature

    @contextmanager
    def acquire_connection(self) -> Iterator[Database]:
        with self.pool_lock:
            if self._idle_connections:
                db = self._idle_connections.pop()
            else:
                db = self._exit_stack.enter_context(closing(open_second_connection(self._root_connection)))
        try:
            yield db
        finally:
            self._idle_connections.append(db)


def _count_erasures(db: Database) -> int:
    return int(db.fetch_value("SELECT count(*) FROM cf_work.erasures"))


def _verify_checksums(db: Database) -> None:
    """Read every column of every table, because DuckDB verifies a block's checksum only when it reads the block."""
    for schema, table in db.fetch_rows("SELECT schema_name, table_name FROM duckdb_tables() WHERE NOT temporary"):
        db.execute(t"SELECT bit_xor(hash(COLUMNS(*))) FROM {schema:id}.{table:id}")


class Snapshot:
    """Copies the file and its WAL while neither changes. As after a crash, DuckDB recovers the committed state."""

    def __init__(self, path: Path, resources: Resources) -> None:
        self.refresh_error: str | None = None  # Why the last refresh failed, if it did.
        self.prepare_copy: Callable[[Database], object] | None = (
            None  # Runs on each new copy. An ItemCFError rejects it.
        )
        self.discard_prepared: Callable[[], object] | None = (
            None  # Frees the results of `prepare_copy` if it fails after `forget`.
        )
        self._path = path
        self._path_text = str(path)
        self._resources = resources
        self._refresh_lock = threading.Lock()
        self._closed_event = threading.Event()
        self._has_refresh_thread = False
        self._has_model = False
        self._erasure_count = 0
        self._rejected_signature: FileSignature | None = None
        self._rejected_inode: int | None = None
        self._next_retry_time = 0.0
        self._copy = self._create_initial_copy()

    def _create_initial_copy(self) -> _DatabaseCopy:
        deadline = time.monotonic() + COPY_TIMEOUT_SECONDS
        while True:
            if copy := self._create_copy(read_signature(self._path_text), self._validate_copy):
                return copy
            if time.monotonic() > deadline:
                raise StorageError(
                    f"Cannot take a snapshot of {self._path}: it was written to continuously for "
                    f"{COPY_TIMEOUT_SECONDS} seconds. Try again after the write has finished."
                )

    def _create_copy(self, signature: FileSignature, validate: Validator) -> _DatabaseCopy | None:
        """Return a validated copy of the file, or None if the file does not keep `signature` until it is copied."""
        require_file(self._path)
        time.sleep(DEBOUNCE_SECONDS)
        if DATABASE_SUFFIX not in signature or signature != read_signature(self._path_text) or not is_stable(signature):
            return None
        copy = _DatabaseCopy(signature)
        with ExitStack() as close_on_failure:
            close_on_failure.callback(copy.close)
            if not copy.load_file(self._path, self._resources, validate):
                return None
            close_on_failure.pop_all()
        return copy

    def _validate_copy(self, db: Database) -> None:
        has_model = bool(models.read_models(db))
        if self._has_model and not has_model:
            raise StorageError(t"{self._path} no longer has a model. Run {Command('build')}.")
        if self.prepare_copy:
            self.prepare_copy(db)
        self._has_model = has_model
        self._erasure_count = _count_erasures(db)

    def _validate_replacement(self, db: Database) -> None:
        try:
            _verify_checksums(db)
            self._validate_copy(db)
        except ItemCFError:
            erasure_count = _count_erasures(db)
            if erasure_count <= self._erasure_count:
                raise
            # The current copy contains an erased user, so even a copy that fails validation must replace it.
            self._erasure_count = erasure_count
            if self.discard_prepared:
                self.discard_prepared()

    def is_file_replaced(self) -> bool:
        """Whether the path refers to a new inode, as after `forget`. The current copy must then serve no call."""
        try:
            inode = os.stat(self._path_text).st_ino  # noqa: PTH116 - faster than pathlib, and runs for every list
        except OSError:
            return False
        return inode not in (self._copy.inode, self._rejected_inode)

    def _should_refresh(self, signature: FileSignature) -> bool:
        if signature == self._copy.signature:
            return False
        return signature != self._rejected_signature or time.monotonic() > self._next_retry_time

    def get_version(self) -> object:
        """Return the token for `ConnectionManager.version`."""
        if self.is_file_replaced():
            return object()
        if self._has_refresh_thread or self._refresh_lock.locked():
            return self._copy.version
        return object() if self._should_refresh(read_signature(self._path_text)) else self._copy.version

    def _refresh_copy(self) -> None:
        """Switch to a new copy if the file has changed. The current copy stays in use until that succeeds."""
        signature = read_signature(self._path_text)
        if not self._should_refresh(signature) or not self._refresh_lock.acquire(blocking=False):
            return
        try:
            if copy := self._create_copy(signature, self._validate_replacement):
                self._copy = copy
                self.refresh_error = None
                self._rejected_inode = None
                if self._closed_event.is_set():
                    copy.close()
        except ItemCFError as error:
            self._record_rejection(signature, error.render(CLI_STYLE))
        except OSError as error:
            self._record_rejection(signature, str(error))
        finally:
            self._refresh_lock.release()

    def _record_rejection(self, signature: FileSignature, cause: str) -> None:
        self._rejected_signature = signature
        self._next_retry_time = time.monotonic() + RETRY_SECONDS
        if DATABASE_SUFFIX in signature:  # The path may by now refer to a newer file, which was not rejected.
            self._rejected_inode = get_inode(signature)
        else:  # The file is missing or empty.
            with suppress(OSError):
                self._rejected_inode = self._path.stat().st_ino
        if cause != self.refresh_error:
            log.warning("The refresh failed, so the last snapshot stays in use. %s", cause)
        self.refresh_error = cause

    def start_refresh_thread(self) -> None:
        """Refresh on a background thread from now on, so that no call waits for a copy."""
        self._has_refresh_thread = True
        threading.Thread(target=self._poll_file, name="itemcf-snapshot", daemon=True).start()

    def _poll_file(self) -> None:
        previous_signature = read_signature(self._path_text)
        while not self._closed_event.wait(POLL_SECONDS):
            signature = read_signature(self._path_text)
            if signature == previous_signature:  # Otherwise a write may be in progress.
                self._refresh_copy()
            previous_signature = signature

    def reset_after_fork(self) -> None:
        """Make the child's first call take a new copy. The parent's copy is used only if that fails."""
        self._refresh_lock = threading.Lock()
        self._has_refresh_thread = False
        self._copy.pool_lock = threading.Lock()
        self._copy.signature = {}

    @contextmanager
    def acquire_connection(self) -> Iterator[Database]:
        """Yield a connection that no other thread is using."""
        if not self._has_refresh_thread:
            self._refresh_copy()
        deadline = time.monotonic() + COPY_TIMEOUT_SECONDS
        while self.is_file_replaced():
            if time.monotonic() > deadline:
                raise StorageError(
                    f"{self._path} was replaced, and then written to continuously for {COPY_TIMEOUT_SECONDS} seconds. "
                    "Try again after the write has finished."
                )
            self._refresh_copy()
            time.sleep(DEBOUNCE_SECONDS / 10)
        with self._copy.acquire_connection() as db:
            yield db

    def close(self) -> None:
        self._closed_event.set()
        self._copy.close()
