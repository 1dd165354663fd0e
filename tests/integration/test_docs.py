"""The docs' examples run, and print what the docs show.

A page's blocks run in order, in one empty directory: `console` in a shell, `python` as a script, and `sql` in a plain
DuckDB client, or saved if it names a file. Each line that follows a command must be part of its output.
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from itemcf_db.training.similarity.co_ratings import COLUMN_ROLES
from itemcf_db.training.similarity.measures import get_built_in_macros

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "sql" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(console|python|sql)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command goes on over a backslash, or inside double quotes.
COMMAND = re.compile(r'^\$ ((?:"[^"]*"|\\\n|[^"\n])*)\n((?:(?!\$ ).*\n)*)', re.MULTILINE)
PUBLIC_DATA = ("ml-100k", "globo", "online-retail", "retailrocket")


def collapse_whitespace(text):
    return " ".join(text.split())


def run_example(command, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("ITEMCF_DB", None)
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, f"{command}\n{process.stderr}"
    return collapse_whitespace(process.stderr + process.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, request):
    blocks = BLOCK.findall(page.read_text())
    for name in PUBLIC_DATA:
        if any(f"{name}/" in body for _, _, body in blocks):
            (tmp_path / name).symlink_to(request.getfixturevalue("datasets") / name)
    for language, file, body in blocks:
        if file:
            (tmp_path / file).write_text(body)
        elif language == "python":
            run_example([sys.executable, "-c", body], tmp_path)
        elif language == "sql":
            with duckdb.connect(tmp_path / "itemcf.duckdb") as client:
                client.execute(body).fetchall()
        else:
            for command, expected_output in COMMAND.findall(body):
                output = run_example(["bash", "-c", command], tmp_path)
                for line in expected_output.splitlines():
                    assert collapse_whitespace(line) in output, command


def test_references_are_current():
    for name, generate_page in runpy.run_path(ROOT / "docs" / "generate.py")["PAGES"].items():
        assert (ROOT / "docs" / "reference" / name).read_text("utf-8") == generate_page(), "run `make docs`"


@pytest.mark.parametrize(("page", "names"), [("formulas.md", get_built_in_macros()), ("measures.md", COLUMN_ROLES)])
def test_every_measure_and_column_is_documented(page, names):
    text = (ROOT / "docs" / "reference" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], anchor


def test_design_page_names_existing_definitions():
    text = (ROOT / "docs" / "internals" / "design.md").read_text()
    references = re.findall(r"`(\w+)` in `([\w/]+\.(?:py|template))`", text)
    assert len(references) > 15
    for name, path in references:
        assert re.search(rf"^(def|class) {name}\b", (ROOT / "itemcf_db" / path).read_text(), re.MULTILINE), name
