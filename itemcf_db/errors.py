"""The errors that itemcf-db raises. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto

from itemcf_db.messages import FILE, Command, Message, MessageSource, Style

LOAD_HINT = (
    t"Load events first, with {Command('load', 'ratings', FILE)} or {Command('load', 'clicks', FILE)}, "
    t"or try `itemcf-db demo`."
)


class ErrorCode(StrEnum):
    """The causes that callers branch on. No code inspects the text of a message."""

    INVALID_VALUE = auto()  # The value of an option does not parse, or is out of range.
    UNKNOWN_OPTION = auto()
    INVALID_RULE_SQL = auto()  # The SQL of `where` or `boost` does not bind.
    READ_ONLY = auto()  # A statement tried to write in a read-only transaction or database.
    OPEN_TRANSACTION = auto()  # Another connection's transaction blocks a checkpoint.
    REJECTED_ROW = auto()  # The loader's fast path met a value that it cannot accept.


class ItemCFError(Exception):
    """Base of every error that a user can act on. `str()` spells options as Python keywords."""

    def __init__(self, message: MessageSource, *, code: ErrorCode | None = None) -> None:
        self.message = Message(message)
        self.code = code
        super().__init__(str(self.message))

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of the options that the message refers to."""
        return self.message.options

    def render(self, style: Style) -> str:
        return self.message.render(style)


class InputError(ItemCFError):
    """A file, frame or query cannot be read with the given options."""


class OptionError(ItemCFError, ValueError):
    """An option is unknown, out of range, or incompatible with another."""


class NotBuiltError(ItemCFError):
    """The database lacks the events or the model that the call needs."""


class CheckError(ItemCFError):
    """The new events or the new model failed a health check of `build`, so the old model was kept."""


class StorageError(ItemCFError):
    """A database or output file cannot be opened or written."""


class LimitError(ItemCFError):
    """The job exceeds a documented limit, or does not fit in memory."""


class QueryError(ItemCFError):
    """DuckDB rejected a statement. `__cause__` holds DuckDB's exception."""


@contextmanager
def require_extra(name: str) -> Iterator[None]:
    """Report a missing package as the extra `name` that installs it."""
    try:
        yield
    except ImportError as error:
        raise OptionError(f'This requires {error.name}. Install the extra: pip install ".[{name}]"') from error
