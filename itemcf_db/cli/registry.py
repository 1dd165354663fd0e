"""The registry of commands, which `commands.py` fills and `app.py` reads."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from itemcf_db.cli.options import CommonOptions, OutputOptions
from itemcf_db.options.commands import COMMAND_OPTIONS, CommandOptions

type Handler = Callable[..., None]


@dataclass(frozen=True)
class RegisteredCommand:
    handler: Handler
    options: CommandOptions


COMMANDS: dict[str, RegisteredCommand] = {}


def register_command(*, prints_rows: bool = False, without: tuple[str, ...] = ()) -> Callable[[Handler], Handler]:
    """Register a function as the command of its name, with hyphens for underscores.

    Its flags are its own parameters, its entry of COMMAND_OPTIONS, the common options and, with `prints_rows`, the
    output options. `without` names common or output options that do not apply. The function receives the
    `CommonOptions` first, and the other flags that were typed as keywords.
    """

    def register(handler: Handler) -> Handler:
        options = COMMAND_OPTIONS[handler.__name__]
        cli_groups = (OutputOptions, CommonOptions) if prints_rows else (CommonOptions,)
        options = replace(options, groups=options.groups + cli_groups, excluded=options.excluded + without)
        COMMANDS[handler.__name__.replace("_", "-")] = RegisteredCommand(handler, options)
        return handler

    return register
