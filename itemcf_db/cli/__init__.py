"""The command line. Each command parses flags, calls one method of `Recommender`, and prints the result."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from itemcf_db.errors import ItemCFError
from itemcf_db.messages import CLI_STYLE
from itemcf_db.progress import Terminated

# These are lazy so that `main` installs its signal handlers before the slow imports.
lazy from itemcf_db.cli.app import create_app
lazy from itemcf_db.cli.terminal import print_error

SIGNAL_EXIT_OFFSET = 128  # A shell reports a process that a signal stopped as 128 plus the signal's number.
EXIT_INTERRUPTED = SIGNAL_EXIT_OFFSET + signal.SIGINT  # `run` returns this, whichever signal it was.


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        # Typer takes longer to register every command than `recommend` takes to run.
        app = create_app(only_command=arguments[0] if arguments else None)
        app(list(arguments), prog_name="itemcf-db")
    except SystemExit as exit_request:
        return exit_request.code if isinstance(exit_request.code, int) else 1
    except ItemCFError as error:
        print_error(error.render(CLI_STYLE))
        return 1
    return 0


def main() -> None:
    gc.set_threshold(200_000)  # Imports allocate many objects and no garbage, so collecting among them wastes time.
    received_signal: int = signal.SIGINT

    def raise_terminated(signal_number: int, _frame: object) -> None:
        nonlocal received_signal
        received_signal = signal_number
        raise Terminated

    # `kill` and a closed terminal clean up as Ctrl-C does. Under nohup, SIGHUP stays ignored.
    for candidate in signal.Signals:
        if candidate.name in ("SIGTERM", "SIGHUP") and signal.getsignal(candidate) != signal.SIG_IGN:
            signal.signal(candidate, raise_terminated)
    try:
        exit_code = run(sys.argv[1:])
    except KeyboardInterrupt:  # The signal arrived before the command started.
        exit_code = EXIT_INTERRUPTED
    except OSError:  # After SIGHUP, printing that the command has stopped fails.
        if received_signal == signal.SIGINT:
            raise
        exit_code = EXIT_INTERRUPTED
    try:
        sys.stdout.flush()
    except OSError:  # Python would flush again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if exit_code == EXIT_INTERRUPTED:
        # The database is closed. A normal exit would wait for a kernel that is still compiling.
        os._exit(SIGNAL_EXIT_OFFSET + received_signal)
    gc.freeze()  # Everything is closed, so a final collection would only delay the exit.
    sys.exit(exit_code)
