"""Cached machine code is reused until the source of anything compiled into it changes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import itemcf_db
from itemcf_db.engine import fingerprint
from tests.helpers.cli import TIMEOUT_SECONDS

CALLER = """
from itemcf_db.engine.jit import jit
from itemcf_db.helpers.scaling import scale_value

@jit
def run(value):
    return scale_value(value)
"""
HELPER = """
from itemcf_db.engine.jit import jit_helper
from ..constants import (
    FACTOR,
)

@jit_helper
def scale_value(value):
    return value * FACTOR
"""
PROGRAM = f"""
import json
from itemcf_db.engine.jit import load_module
from itemcf_db.callers import static
kernels = [static.run, load_module({CALLER!r}).run]
print(json.dumps([[kernel(10), bool(kernel.stats.cache_hits)] for kernel in kernels]))
"""


@pytest.fixture
def package_copy(tmp_path):
    directory = tmp_path / "site" / "itemcf_db"
    shutil.copytree(Path(itemcf_db.__file__).parent, directory, ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in {
        "callers/static.py": CALLER,
        "helpers/scaling.py": HELPER,
        "constants.py": "FACTOR = 2",
    }.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(source)
    return directory


def run_kernels(package_directory):
    """Return [result, was loaded from the cache] for the static and the generated kernel, in a new process."""
    site = package_directory.parent
    environment = os.environ | {"PYTHONPATH": str(site), "ITEMCF_CACHE": str(site / "cache")}
    return json.loads(
        subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], env=environment, timeout=TIMEOUT_SECONDS)
    )


@pytest.mark.slow
def test_changed_helper_or_constant_recompiles_callers(package_copy):
    assert run_kernels(package_copy) == [[20, False]] * 2
    (package_copy / "server.py").write_text("# No kernel imports this module.")
    assert run_kernels(package_copy) == [[20, True]] * 2
    (package_copy / "helpers/scaling.py").write_text(HELPER.replace("*", "+"))
    assert run_kernels(package_copy) == [[12, False]] * 2
    (package_copy / "constants.py").write_text("FACTOR = 3")
    assert run_kernels(package_copy) == [[13, False]] * 2


@pytest.mark.parametrize(
    "statement",
    [
        "import itemcf_db.engine.top_k",
        "import os, itemcf_db.engine.top_k as selection",
        "from itemcf_db.engine import top_k",
        "from itemcf_db.engine import (\n    jit,  # A comment (with parentheses).\n    top_k,\n)",
        "lazy from itemcf_db.engine.top_k import select_top_k",
        "if True:\n    from .engine.top_k import select_top_k",
    ],
)
def test_fingerprint_follows_each_import_form(statement):
    assert "itemcf_db.engine.top_k" in fingerprint._find_imports(statement, "itemcf_db")


@pytest.mark.parametrize("helper", ["top_k.py", "sorting.py", "intrinsics.py", "reranking.py", "structures.py"])
def test_list_kernel_fingerprint_covers_real_helpers(package_copy, monkeypatch, helper):
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", package_copy)
    monkeypatch.setattr(fingerprint, "_read_module", fingerprint._read_module.__wrapped__)
    (template_path,) = package_copy.rglob("recommend.template")
    (helper_path,) = package_copy.rglob(helper)
    original_hash = fingerprint.hash_generated_source(template_path.read_text())
    helper_path.write_text(helper_path.read_text() + "CHANGED = True\n")
    assert fingerprint.hash_generated_source(template_path.read_text()) != original_hash
