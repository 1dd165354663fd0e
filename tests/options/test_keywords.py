"""The typed keywords follow the options, and a type checker can use them."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VALID_CALLS = [
    'build(similarity="cosine", k=50, by="user", params={"alpha": 0.5}, backfill=False, memory_limit="4GB")',
    "build(half_life=timedelta(hours=3), as_of=datetime(2024, 3, 1), rating_scale=(1, 5), min_rating=None)",
    'evaluate(similarity=["cosine", "jaccard"], k=[10, 20], split="last", test=object(), sample_users=0.1)',
    'recommend(exclude=[1, "B"], max_per={"categories": 2}, where="in_stock", engine="sql")',
    'load(user_col=1, item_col="sku", header=False)',
]
INVALID_CALLS = [
    "build(min_suport=2)",
    'build(by="items")',
    'build(k="many")',
    "build(k=[10, 20])",
    "build(half_life=3)",
    'recommend(scheduler="tcp://127.0.0.1:8786")',
    'recommend(max_per={"categories": 1.5})',
]


def test_generated_keywords_are_current():
    script = runpy.run_path(ROOT / "docs" / "generate_keywords.py")
    assert script["OUTPUT_PATH"].read_text("utf-8") == script["generate_keywords_module"](), "run `make docs`"


@pytest.mark.slow
def test_mypy_rejects_only_invalid_calls(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "keywords.py").write_text((ROOT / "itemcf_db" / "options" / "keywords.py").read_text("utf-8"))
    lines = ["from datetime import datetime, timedelta", "from typing import Unpack", "import keywords"]
    for name in ("build", "evaluate", "recommend", "load"):
        lines.append(f"def {name}(**options: Unpack[keywords.{name.title()}Keywords]) -> None: ...")
    lines += VALID_CALLS + INVALID_CALLS
    (tmp_path / "calls.py").write_text("\n".join(lines))
    process = subprocess.run([sys.executable, "-m", "mypy", "calls.py"], cwd=tmp_path, capture_output=True, text=True)
    rejected_calls = {lines[int(line.split(":")[1]) - 1] for line in process.stdout.splitlines() if ": error:" in line}
    assert rejected_calls == set(INVALID_CALLS), process.stdout
