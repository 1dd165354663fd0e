"""The cache key of compiled code: a hash of its source and of every module of this package that it imports.

Numba inlines helpers and freezes global constants, but checks only the file that defines the cached function.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
PACKAGE_NAME = __name__.partition(".")[0]
# Matching the statements is much faster than parsing each module. A false match only adds a module to the key.
IMPORT_STATEMENT = re.compile(r"^ *(?:lazy )?(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def hash_module(module_name: str) -> str:
    """Hash `module_name` and its transitive imports. Modules outside this package do not count."""
    return _hash_with_imports("", [module_name])


def hash_generated_source(source: str) -> str:
    """Hash `source` and its transitive imports."""
    return _hash_with_imports(source, list(_find_imports(source, PACKAGE_NAME)))


def _hash_with_imports(source: str, pending_names: list[str]) -> str:
    sources = {"": source}
    while pending_names:
        if (name := pending_names.pop()) not in sources:
            sources[name], imported_names = _read_module(name)
            pending_names += imported_names
    return hashlib.sha256("\0".join(sources[name] for name in sorted(sources)).encode()).hexdigest()


@cache
def _read_module(module_name: str) -> tuple[str, tuple[str, ...]]:
    """Return the source of `module_name` and the names that it imports. Both are empty if it is not our module."""
    top_level, *parts = module_name.split(".")
    if top_level == PACKAGE_NAME:
        path = PACKAGE_DIRECTORY.joinpath(*parts)
        for file, package in (
            (path / "__init__.py", module_name),
            (Path(f"{path}.py"), module_name.rpartition(".")[0]),
        ):
            if file.is_file():
                source = file.read_text("utf-8")
                return source, tuple(_find_imports(source, package))
    return "", ()


def _find_imports(source: str, package: str) -> Iterator[str]:
    """Yield each absolute name that may be a module: `from a import b` yields `a` and `a.b`."""
    for origin, imported in IMPORT_STATEMENT.findall(re.sub("#.*", "", source)):
        names = re.findall(r"[\w.]+", imported)
        if not origin:
            yield from names
        elif (parent := resolve_name(origin, package)).startswith(PACKAGE_NAME):
            yield parent
            yield from (f"{parent}.{name}" for name in names)
