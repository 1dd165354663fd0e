"""Provides a connection for each API call: the single connection to the file, or one from a snapshot's pool."""

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from itemcf_db.connections.opening import open_database
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import apply_limits
from itemcf_db.errors import ItemCFError, OptionError, StorageError
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.filesystem.signature import FileSignature, is_stable, read_signature
from itemcf_db.messages import CLI_STYLE, Option
from itemcf_db.options.execution import Resources
from itemcf_db.progress import log
lazy from itemcf_db.connections.snapshot import Snapshot


class ConnectionManager:
    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        read_only: bool,
        snapshot: bool,
        resources: Resources,
        create: bool = True,
    ) -> None:
        self.path = None if path is None or str(path) == ":memory:" else resolve_path(path)
        self.read_only = read_only or snapshot
        if self.path is None and self.read_only:
            raise OptionError(
                t"An in-memory database cannot be opened read-only or as a snapshot. "
                t"Pass the path of a database file to {Option('db')}."
            )
        self.snapshot: Snapshot | None = None
        self._db: Database | None = None
        self._lock = threading.RLock()
        self._resources = resources
        self._exit_stack = ExitStack()
        self._change_count = 0
        self._active_write_count = 0
        # No other connection can write to an in-memory database, or to a file that is open read-only.
        self._watched_path = str(self.path) if self.path and not self.read_only else None
        self._stable_signature: FileSignature = {}
        if snapshot and self.path:
            self.snapshot = Snapshot(self.path, resources)
        else:
            self._open_connection(create)
        _managers.add(self)

    def _open_connection(self, create: bool) -> Database:
        with ExitStack() as exit_stack:
            db = open_database(self.path, read_only=self.read_only, create=create)
            exit_stack.callback(db.close)
            exit_stack.enter_context(apply_limits(db, self._resources))
            self._db = db
            self._exit_stack = exit_stack.pop_all()
        return db

    @property
    def is_closed(self) -> bool:
        return self._db is None and self.snapshot is None

    def close(self) -> None:
        with self._lock:
            self._exit_stack.close()
            if self.snapshot:
                self.snapshot.close()
            self._db = None
            self.snapshot = None
            self._change_count += 1

    def get_version(self) -> object:
        """Return a token that differs from every earlier one if the database may have changed since. Runs no SQL.

        To cache the result of a query, get the token before running the query.
        """
        if snapshot := self.snapshot:
            return snapshot.get_version()
        if self._active_write_count:
            return object()
        if not self._watched_path:
            return self._change_count
        signature = read_signature(self._watched_path)
        if signature != self._stable_signature:
            if not is_stable(signature):
                return object()
            self._stable_signature = signature
        return self._change_count, signature

    @contextmanager
    def use_database(self, resources: Resources, *, writes: bool = False) -> Iterator[Database]:
        """Yield a connection for one API call, limited to `resources`. Pass `writes` if the call may write."""
        if writes and self.read_only:
            raise StorageError(
                t"This recommender is read-only. "
                t"To write, open one without {Option('read_only')} or {Option('snapshot')}."
            )
        with (
            self._acquire_connection() as db,
            self._track_write(db) if writes else nullcontext(),
            db.instance.access_lock.acquire_shared(),
            apply_limits(db, resources),
        ):
            try:
                yield db
            finally:
                with suppress(ItemCFError):
                    db.drop_all_temp_tables()
            try:
                db.checkpoint()
            except ItemCFError as error:
                if writes:
                    log.warning(
                        "The change is committed to %s, but the checkpoint failed. Include that file in any copy. %s",
                        db.wal_path,
                        error.render(CLI_STYLE),
                    )

    @contextmanager
    def _track_write(self, db: Database) -> Iterator[None]:
        """Exclude other writers within the block, and invalidate the tokens that `version` has returned."""
        with db.instance.write_lock:
            self._active_write_count += 1
            try:
                yield
            finally:
                self._change_count += 1
                self._active_write_count -= 1

    @contextmanager
    def _acquire_connection(self) -> Iterator[Database]:
        """Yield a connection that no other thread is using."""
        if snapshot := self.snapshot:
            with snapshot.acquire_connection() as db:
                yield db
            return
        with self._lock:
            if self._db is None:
                raise StorageError("This recommender is closed. Open a new one.")
            if self.path and self._db.instance.is_inherited:  # A forked child cannot use its parent's connection.
                self._open_connection(create=False)
            yield self._db

    def reset_after_fork(self) -> None:
        self._lock = threading.RLock()
        self._change_count += 1
        if self.snapshot:
            self.snapshot.reset_after_fork()


def _reset_managers_after_fork() -> None:
    for manager in _managers:
        manager.reset_after_fork()


_managers: weakref.WeakSet[ConnectionManager] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_managers_after_fork)
