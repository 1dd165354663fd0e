"""The state that a process's connections to one database share, and its handling in a forked child."""

import os
import sys
import threading
import weakref
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
lazy import ctypes

import duckdb

from itemcf_db.database.shared_lock import SharedLock

_instances: weakref.WeakSet[Instance] = weakref.WeakSet()
_instances_by_path: weakref.WeakValueDictionary[Path, Instance] = weakref.WeakValueDictionary()
inherited_paths: set[Path] = set()  # The databases that the parent process had open when it forked.


@dataclass
class SettingOverrides:
    """The values that running calls have requested for one DuckDB setting. See limits.py."""

    original_value: int
    values_by_call: dict[object, int] = field(default_factory=dict)

    @property
    def effective_value(self) -> int:
        """The value of the most recent call that is still running, or else the original value."""
        return next(reversed(self.values_by_call.values()), self.original_value)


class Instance:
    """The counterpart of a DuckDB database instance, which all connections to one path share."""

    def __init__(self) -> None:
        self.connections: weakref.WeakSet[duckdb.DuckDBPyConnection] = weakref.WeakSet()
        self.is_inherited = False  # Whether the instance was created by the parent of this forked process.
        self.setting_overrides: dict[str, SettingOverrides] = {}
        self.create_thread_locks()
        self.file_lock = ExitStack()
        self.resources = ExitStack()  # These are released when the last connection closes.
        self.resources.callback(self.file_lock.close)
        weakref.finalize(self, self.resources.close)
        _instances.add(self)

    def create_thread_locks(self) -> None:
        self.write_lock = threading.RLock()  # Serializes the API calls that write.
        self.state_lock = threading.RLock()  # Guards `connections` and `setting_overrides`.
        self.access_lock = SharedLock()  # Shared during every API call, and exclusive while the file is replaced.

    def remove_connection(self, connection: duckdb.DuckDBPyConnection) -> None:
        with self.state_lock:
            self.connections.discard(connection)
            if not self.connections:
                self.resources.close()
                self.resources.callback(self.file_lock.close)


def get_instance(path: Path | None) -> Instance:
    """Return the instance for `path`. Each in-memory database, with `path` None, gets a new one."""
    return _instances_by_path.setdefault(path, Instance()) if path else Instance()


def _reset_after_fork() -> None:
    """Leak the inherited connections, so that not even interpreter shutdown closes them.

    DuckDB's threads do not exist in the child. Closing a connection would wait for them forever, or write to the
    parent's file.
    """
    inherited_paths.update(path for path, instance in _instances_by_path.items() if instance.connections)
    _instances_by_path.clear()
    for instance in list(_instances):
        for connection in instance.connections:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
        instance.is_inherited = True
        instance.create_thread_locks()
        instance.resources.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)
