"""Error messages as data. A message refers to options and commands, and each interface spells those in its own syntax.

Write a message as a template string:

    Message(t"{Option('neighborhood', 'rated')} requires ratings. Run {Command('load', 'ratings', FILE)}.")

The CLI renders `--neighborhood rated` and `itemcf-db load ratings FILE`. Python renders `neighborhood="rated"` and
`load_ratings(...)`. Every other interpolated value is plain text, so a user's value is never respelled.
"""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Protocol

# The flags that are not derived from their keyword.
IRREGULAR_FLAGS = frozendict(n="-n", items="--item", params="--param", variants="--variant")
# The password after the user name of an address, and a secret among its parameters. A Path has only one slash.
_PASSWORD = re.compile(r"(?<=\w:/)(/?[^\s:/@]{0,200}:)\S{1,2000}(?=@)|([?&]\w{0,20}(?:password|secret|_key)=)[^&\s]*")


def redact_passwords(text: str) -> str:
    """Mask the password of each address in `text`, as in `postgresql://shop:***@host/db`."""
    return _PASSWORD.sub(r"\1\2***", text)


class Placeholder(str):
    """Stands for a value that the user must supply, such as FILE."""


FILE = Placeholder("FILE")
ID = Placeholder("ID")
NAME = Placeholder("NAME")
SQL = Placeholder("SQL")


@dataclass(frozen=True)
class Option:
    """A reference to the option with the Python keyword `name`, and optionally to a `value` of it.

    `flag` overrides the CLI spelling, as for a positional argument.
    """

    name: str
    value: object = None
    flag: str | None = None

    def get_flag(self) -> str:
        return self.flag or IRREGULAR_FLAGS.get(self.name) or "--" + self.name.replace("_", "-")


class Command:
    """A reference to a command, with its positional arguments and options."""

    def __init__(self, name: str, /, *arguments: object, **options: object) -> None:
        self.name = name
        self.arguments = arguments
        self.options = tuple(Option(keyword, value) for keyword, value in options.items())


class Style(Protocol):
    """How one interface spells options and commands."""

    def format_option(self, option: Option) -> str: ...

    def format_command(self, command: Command) -> str: ...


class CliStyle:
    def format_option(self, option: Option) -> str:
        flag = option.get_flag()
        if option.value is None or option.value is True:
            return flag
        if option.value is False:
            return "--no-" + flag.removeprefix("--")
        value = self._format_value(option.value)
        separator = "=" if value.startswith("-") else " "
        return flag + separator + value

    def format_command(self, command: Command) -> str:
        options = map(self.format_option, command.options)
        arguments = map(self._format_value, command.arguments)
        return f"`{' '.join(['itemcf-db', command.name, *options, *arguments])}`"

    def _format_value(self, value: object) -> str:
        text = f"{value:g}" if isinstance(value, float) else str(value)
        if "'" in text and not set(text) & set('"$`\\!'):  # SQL with string literals stays readable.
            return f'"{text}"'
        return shlex.quote(text)


class PythonStyle:
    # These options of the CLI are classes in Python.
    _CLASSES = frozendict(db="Recommender()", query="Query()")

    def format_option(self, option: Option) -> str:
        if option.name in self._CLASSES and option.value is None:
            return self._CLASSES[option.name]
        if option.value is None:
            return option.name
        return f"{option.name}={self._format_value(option.value)}"

    def format_command(self, command: Command) -> str:
        method = command.name
        arguments = list(command.arguments)
        if method == "load" and arguments:
            method = f"load_{arguments.pop(0)}"
        parameters = [*map(self._format_value, arguments), *map(self.format_option, command.options)]
        return f"`{method}({', '.join(parameters)})`"

    def _format_value(self, value: object) -> str:
        if isinstance(value, Placeholder):
            return "..."
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


CLI_STYLE = CliStyle()
PYTHON_STYLE = PythonStyle()

type MessageSource = Template | Message | str


class Message:
    """Text with references to options and commands. Templates, messages and errors can be nested in it."""

    def __init__(self, source: MessageSource) -> None:
        self.parts = tuple(_flatten(source))

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of the options that the message refers to, in order."""
        return tuple(dict.fromkeys(part.name for part in self.parts if isinstance(part, Option)))

    def render(self, style: Style) -> str:
        return redact_passwords("".join(_render_part(part, style) for part in self.parts))

    def __str__(self) -> str:
        return self.render(PYTHON_STYLE)


def join_messages(separator: str, parts: Iterable[MessageSource | Option | Command]) -> Message:
    joined = t""
    for index, part in enumerate(parts):
        joined += t"{separator}{part}" if index else t"{part}"
    return Message(joined)


def _render_part(part: str | Option | Command, style: Style) -> str:
    if isinstance(part, Option):
        return style.format_option(part)
    if isinstance(part, Command):
        return style.format_command(part)
    return part


def _flatten(value: object, format_spec: str = "") -> Iterator[str | Option | Command]:
    match value:
        case Option() | Command():
            yield value
        case Message():
            yield from value.parts
        case Exception() if isinstance(message := getattr(value, "message", None), Message):
            yield from message.parts
        case Template():
            for part in value:
                if isinstance(part, str):
                    yield part
                else:
                    yield from _flatten(convert(part.value, part.conversion), part.format_spec)
        case _:
            yield format(value, format_spec)
