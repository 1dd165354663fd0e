"""Standard error and the log file: notes, errors and progress bars."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

from itemcf_db import progress
from itemcf_db.cli.options import CommonOptions
from itemcf_db.database.executor import SQL_LOG_LEVEL
from itemcf_db.errors import ItemCFError, LimitError, StorageError
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.messages import CLI_STYLE, Message, Option, redact_passwords
from itemcf_db.output.control_characters import escape_control_characters
from itemcf_db.progress import log

EXIT_SIGINT = 130
EXIT_SIGPIPE = 141
PROGRESS_DELAY_SECONDS = 0.7


def _escape_lines(text: str) -> str:
    return "\n".join(map(escape_control_characters, text.split("\n")))


def print_error(message: str) -> None:
    print("Error:", _escape_lines(redact_passwords(message)), file=sys.stderr)


def _spell_options_as_flags(record: logging.LogRecord) -> bool:
    """A logging filter that renders each error or message among the arguments of `record` for the CLI."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            argument.render(CLI_STYLE) if isinstance(argument, ItemCFError | Message) else argument
            for argument in record.args
        )
    return True


class _NoteHandler(logging.Handler):
    """Prints notes and warnings. An error is printed once, when the command exits."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.ERROR:
            print(_escape_lines(record.getMessage()), file=sys.stderr)


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _escape_lines(super().format(record))


class _ProgressBar:
    """Appears only after PROGRESS_DELAY_SECONDS, or when a kernel compiles, and is erased afterwards."""

    def __init__(self) -> None:
        self._start_time: float | None = None
        self._display: Progress | None = None
        self._label = ""
        self._compilation_depth = 0  # Compiling a kernel also compiles those that it calls.
        self._lock = threading.Lock()

    def update_step(self, label: str | None, fraction: float | None) -> None:
        with self._lock:
            self._label = label or ""
            if not label:
                self._compilation_depth = 0
            self._draw(fraction)

    def update_compilation(self, is_starting: bool) -> None:
        with self._lock:
            self._compilation_depth = max(self._compilation_depth + (1 if is_starting else -1), 0)
            self._draw(None)

    def _draw(self, fraction: float | None) -> None:
        label = "Compiling, which is needed only once" if self._compilation_depth else self._label
        if not label:
            if self._display:
                self._display.stop()
            self._display = None
            return
        self._start_time = self._start_time or time.monotonic()
        is_slow = self._compilation_depth or time.monotonic() - self._start_time > PROGRESS_DELAY_SECONDS
        if not self._display and is_slow:
            columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
            self._display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.add_task(label, total=None)
            self._display.start()
        if self._display:
            task_id = self._display.task_ids[0]
            if fraction is None:
                self._display.update(task_id, description=label)
            else:
                self._display.update(task_id, description=label, total=1, completed=min(fraction, 0.99))


def _open_log_file(log_file: str, database: str) -> logging.Handler:
    log_path = resolve_path(log_file)
    database_path = resolve_path(database)
    if log_path in (database_path, Path(f"{database_path}.wal")):
        raise StorageError(t"{Option('log_file')} names the database. Give it another path.")
    try:
        handler = logging.FileHandler(log_path, encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write the log to {log_file}: {error.strerror}.") from error
    handler.setFormatter(_EscapingFormatter("%(asctime)s %(levelname)s %(message)s"))
    return handler


def _attach_log_handlers(stack: ExitStack, options: CommonOptions) -> None:
    if options.verbose:
        note_level = logging.DEBUG
    elif options.quiet:
        note_level = logging.WARNING
    else:
        note_level = logging.INFO
    handlers: list[logging.Handler] = [_NoteHandler(note_level)]
    if options.log_file:
        handlers.append(_open_log_file(options.log_file, options.db))
    logging.addLevelName(SQL_LOG_LEVEL, "SQL")
    stack.callback(log.setLevel, log.level)
    log.setLevel(SQL_LOG_LEVEL if options.log_file else note_level)
    for handler in handlers:
        handler.addFilter(_spell_options_as_flags)
        log.addHandler(handler)
        stack.callback(handler.close)
        stack.callback(log.removeHandler, handler)


def _attach_progress_bar(stack: ExitStack) -> None:
    progress_bar = _ProgressBar()
    stack.enter_context(progress.progress_listener.set(progress_bar.update_step))
    stack.callback(progress_bar.update_step, None, None)
    progress.compile_listeners.append(progress_bar.update_compilation)
    stack.callback(progress.compile_listeners.remove, progress_bar.update_compilation)


@contextmanager
def report_to_terminal(options: CommonOptions) -> Iterator[None]:
    """Show what the library reports during one command, and convert system errors to ours."""
    with ExitStack() as stack:
        _attach_log_handlers(stack, options)
        if sys.stderr.isatty() and not options.quiet:
            _attach_progress_bar(stack)
        try:
            yield
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
            raise typer.Exit(EXIT_SIGPIPE) from None
        except OSError as error:
            raise StorageError(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}.") from error
        except ItemCFError as error:
            log.error("%s", error)
            raise
        except MemoryError as error:
            raise LimitError(
                t"The machine ran out of memory. Set {Option('memory_limit')} below its free memory."
            ) from error
        except KeyboardInterrupt:
            log.warning("Stopped. Unfinished work was not stored.")
            raise typer.Exit(EXIT_SIGINT) from None
        finally:
            if options.bell:
                print("\a", end="", file=sys.stderr, flush=True)
