"""How a group of options is declared, parsed, and formatted as a command line."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self
lazy from difflib import get_close_matches

from itemcf_db.errors import ErrorCode, OptionError
from itemcf_db.messages import Option


def option(
    default: Any,
    parse: Callable[[Any], Any],
    help: str,
    *,
    flag: str | None = None,
    metavar: str | None = None,
    envvar: str | None = None,
    panel: str | None = None,
    stage: str | None = None,
    repeatable: bool = False,
    takes_pair: bool = False,
    accepts_none: bool = False,
    separator: str = "=",
) -> Any:
    """Declare an option, as a field of an `OptionGroup`.

    `parse` takes the typed text or the Python value, and raises ValueError with what it expects. `flag` is needed
    only where it does not follow from the field's name. `panel` is the section of `--help`, and `stage` the first
    stage of a build that the option affects. With `takes_pair`, the flag takes two words. With `accepts_none`,
    Python's None means the value "none", not an omitted option. `separator` joins a key and its value in a flag.
    """
    metadata = {
        "parse": parse,
        "help": help,
        "flag": flag,
        "metavar": metavar,
        "envvar": envvar,
        "panel": panel,
        "stage": stage,
        "repeatable": repeatable,
        "takes_pair": takes_pair,
        "accepts_none": accepts_none,
        "separator": separator,
    }
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def get_option_reference(option_field: Field[Any]) -> Option:
    """How a message refers to the option."""
    return Option(option_field.name, flag=option_field.metadata["flag"])


def get_flag(option_field: Field[Any]) -> str:
    return get_option_reference(option_field).get_flag()


def parse_option(option: Option | str, parse: Callable[[Any], Any], value: Any) -> Any:
    """Parse the `value` of an option, which is given by its keyword or as an `Option`."""
    try:
        return parse(value)
    except (ValueError, TypeError, OverflowError) as error:
        reference = Option(option) if isinstance(option, str) else option
        raise OptionError(t"{reference} cannot be {value!r}: {error}.", code=ErrorCode.INVALID_VALUE) from None


def _parse_field(option_field: Field[Any], value: Any) -> Any:
    return parse_option(get_option_reference(option_field), option_field.metadata["parse"], value)


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the closest of `known_names`. Empty if none is close."""
    matches = get_close_matches(name, list(known_names), 1)
    return f" Did you mean {matches[0]}?" if matches else ""


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """A set of options. Constructing one parses and validates every value."""

    def __post_init__(self) -> None:
        for option_field in fields(self):
            value = getattr(self, option_field.name)
            if value is not None:
                object.__setattr__(self, option_field.name, _parse_field(option_field, value))

    @classmethod
    def select_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The entries of `options` that belong to this group. None stands for an omitted option."""
        selected = {}
        for option_field in fields(cls):
            name = option_field.name
            if options.get(name) is not None:
                selected[name] = options[name]
            elif name in options and option_field.metadata["accepts_none"]:
                selected[name] = "none"
        return selected

    @classmethod
    def parse_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The result of `select_options` with each value parsed, but not validated against the others."""
        return {
            name: _parse_field(cls.__dataclass_fields__[name], value)
            for name, value in cls.select_options(options).items()
        }

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return cls(**cls.select_options(options))

    def format_command_line(self) -> str:
        """The flags of the options that differ from their defaults."""
        return shlex.join(
            word
            for option_field in fields(self)
            for word in _format_flag(option_field, getattr(self, option_field.name))
        )


def _format_flag(option_field: Field[Any], value: Any) -> Iterator[str]:
    """Yield the command-line words that set the option to `value`."""
    flag = get_flag(option_field)
    if value is None or value == option_field.default:
        return
    if option_field.metadata["takes_pair"]:
        for key, entry in value.items():
            yield from (flag, key, _format_value(entry))
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from (flag, key + option_field.metadata["separator"] + _format_value(entry))
    elif isinstance(value, bool):
        yield flag if value else "--no-" + flag.removeprefix("--")
    elif option_field.metadata["repeatable"]:
        for entry in value:
            yield from (flag, entry)
    else:
        yield from (flag, _format_value(value))


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return "..".join(map(_format_value, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)
