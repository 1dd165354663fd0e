"""An installed copy, far from the checkout, runs the demo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.cli import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[2]


def run_program(*command, **options):
    process = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def build_wheel_from_sdist(directory):
    run_program(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT)
    (wheel,) = directory.glob("*.whl")
    return wheel


def create_git_repository(directory):
    """A repository of the checkout as it stands, so that edits are tested before they are committed."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("This is no git checkout")
    for name in run_program("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Test"]):
        run_program(*git, *arguments, cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [build_wheel_from_sdist, create_git_repository])
def test_installed_package_runs_demo(tmp_path, source):
    target = tmp_path / "installed"
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")
    run_program(sys.executable, "-m", "pip", "install", *offline, "--target", target, source(tmp_path / "source"))
    assert {path.name for path in target.iterdir() if path.suffix != ".dist-info"} == {"bin", "itemcf_db"}
    assert (target / "itemcf_db/output/report/page.html").exists()
    assert (target / "itemcf_db/engine/kernel.template").exists()
    assert (target / "itemcf_db/ranking/kernels/recommend.template").exists()
    assert (target / "itemcf_db/py.typed").exists()
    environment = os.environ | {"PYTHONPATH": str(target)}
    program = "from itemcf_db.catalog.sql_files import get_bundled_directory as get; print(get('sql'), get('data'))"
    assert run_program(sys.executable, "-c", program, env=environment).count(str(target)) == 2
    assert "because you liked" in run_program(target / "bin/itemcf-db", "demo", env=environment)
