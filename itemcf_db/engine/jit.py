"""Compiles functions with Numba, and caches the machine code on disk. An unusable cache only causes recompilation."""

import glob
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

from itemcf_db.engine.fingerprint import hash_generated_source, hash_module
from itemcf_db.filesystem.cache import get_cache_path, is_private
from itemcf_db.progress import compile_listeners

_module_lock = threading.Lock()


class _FaultTolerantCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba discards an index whose source stamp differs. Its own stamp covers only the function's file.
        source_stamp = self._impl.locator.get_source_stamp(), hash_module(function.__module__)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def _is_private(self) -> bool:
        directory = Path(self.cache_path)
        return is_private(directory, *directory.glob(f"{glob.escape(self._impl.filename_base)}.*"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The base method first loads all of Numba's compiler extensions, which takes a quarter of a second.
            return self._load_overload(signature, context) if self._is_private() else None
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            if self._is_private():  # Saving reads the index, which is a pickle too.
                super().save_overload(signature, compiled)


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Notifies `compile_listeners`. Numba emits these events only on a cache miss."""

    def on_start(self, _: object) -> None:
        for notify_watcher in compile_listeners:
            notify_watcher(True)

    def on_end(self, _: object) -> None:
        for notify_watcher in compile_listeners:
            notify_watcher(False)


event.register("numba:compile", _CompileListener())


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` without the GIL or reference counting, and with SQL's arithmetic: 1 / 0 is infinity."""
    return _create_dispatcher(function, no_cpython_wrapper=False)


def jit_helper[F: Callable[..., Any]](function: F) -> F:
    """Like `jit`, for a function that only compiled code calls. Omitting the Python wrapper saves compile time."""
    return _create_dispatcher(function, no_cpython_wrapper=True)


def _create_dispatcher[F: Callable[..., Any]](function: F, **options: bool) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError, OSError):  # No cache directory is writable.
        dispatcher._cache = _FaultTolerantCache(function)
    return cast(F, dispatcher)


class MonomorphicKernel:
    """Calls a jitted function without Numba's type dispatch, which takes microseconds for named tuples.

    The first `call` fixes the argument types. Later calls are not checked, so their types must be identical.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self.call: Callable[..., Any] = self._compile_and_call

    def _compile_and_call(self, *arguments: Any) -> Any:
        self.call = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


def load_module(source: str) -> ModuleType:
    """Execute generated `source` as a module. It is also written to a file, which Numba's cache requires."""
    with _module_lock:
        return _load_module(source)


@cache
def _load_module(source: str) -> ModuleType:
    # A cached kernel contains the helpers that it calls, so their source is part of its module name.
    name = "itemcf_kernel_" + hash_generated_source(source)[:20]
    file = get_cache_path(f"{name}.py")
    with suppress(OSError):
        if file and (not file.exists() or file.read_bytes() != source.encode()):
            file.write_bytes(source.encode())
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, file or f"<{name}>", "exec"), module.__dict__)
    return module
