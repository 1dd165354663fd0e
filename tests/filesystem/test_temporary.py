"""Temporary files are private, and remain after a run only if it was killed."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from itemcf_db import Recommender, StorageError
from itemcf_db.errors import ErrorCode
from itemcf_db.filesystem.atomic import write_atomically
from itemcf_db.filesystem.temporary import create_temporary_directory
from itemcf_db.messages import CLI_STYLE, Option
from itemcf_db.options.execution import Resources
from tests.helpers.cli import start_command, wait_for_command, wait_until

HOLD_DIRECTORY_PROGRAM = """
import sys, pathlib
from itemcf_db.filesystem.temporary import create_temporary_directory
with create_temporary_directory(pathlib.Path(sys.argv[1])) as directory:
    (directory / "copy.csv").write_text("ann,PEN")
    print(directory, flush=True)
    sys.stdin.read()
"""


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_directory_is_removed_only_after_its_process_is_killed(tmp_path):
    (tmp_path / "itemcf-temporary-notes").mkdir()
    command = [sys.executable, "-c", HOLD_DIRECTORY_PROGRAM, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        child_directory = tmp_path / child.stdout.readline().strip()
        with create_temporary_directory(tmp_path) as directory, create_temporary_directory(tmp_path):
            assert get_mode(directory) == 0o700
            assert (child_directory / "copy.csv").exists()
        child.kill()
    assert child_directory.exists()
    with create_temporary_directory(tmp_path):
        pass
    assert os.listdir(tmp_path) == ["itemcf-temporary-notes"]  # noqa: PTH208


def test_wal_spill_directory_and_temporary_files_are_private(small):
    small.chmod(0o600)
    with Recommender(small) as recommender:
        with recommender._connection.use_database(Resources(), writes=True) as db:
            for _ in range(2):
                db.execute("CHECKPOINT")
                db.execute("INSERT INTO clicks (user_id, item_id) VALUES ('u1', 'C')")
                assert db.wal_path.stat().st_size and get_mode(db.wal_path) == 0o600
            assert get_mode(Path(db.fetch_value("SELECT current_setting('temp_directory')")).parent) == 0o700
        recommender.info()
    assert [path.name for path in small.parent.iterdir()] == [small.name]
    target = Path("out.csv").resolve()
    target.touch(0o600)
    with write_atomically(target) as temporary_path:
        assert (get_mode(temporary_path), get_mode(temporary_path.parent)) == (0o600, 0o700)
    assert get_mode(target) == 0o600


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_terminated_command_leaves_no_files_after_next_command(small, tmp_path, signal_number):
    temp_root = tmp_path / "temp_root"
    temp_root.mkdir()
    options = {"env": os.environ | {"TMPDIR": str(temp_root)}}
    spilling_query = "CREATE TABLE big AS FROM range(10000000000) AS t(i) ORDER BY hash(i)"
    process = start_command(
        *("sql", "--write", spilling_query, "--memory-limit", "100MB", "--threads", 1),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        **options,
    )
    wait_until(lambda: list(tmp_path.glob("itemcf-temporary-*/spill/*")))
    process.send_signal(signal_number)
    assert wait_for_command(process).code == (
        -signal_number if signal_number == signal.SIGKILL else 128 + signal_number
    )
    if signal_number == signal.SIGKILL:
        wait_for_command(start_command("info", **options)).assert_success()
    assert {path.name for path in tmp_path.rglob("*")} == {small.name, "temp_root"}


def test_atomic_write_error_names_target_and_keeps_options_and_code(tmp_path):
    target = tmp_path / "out.csv"
    with pytest.raises(StorageError) as raised, write_atomically(target) as temporary_path:
        raise StorageError(t"{temporary_path} needs {Option('memory_limit')}.", code=ErrorCode.READ_ONLY)
    assert raised.value.render(CLI_STYLE) == f"{target} needs --memory-limit."
    assert raised.value.code is ErrorCode.READ_ONLY
