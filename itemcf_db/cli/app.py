"""Builds the Typer app from the registered commands."""

import inspect
import re
import sys
from copy import copy
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, NoReturn
lazy from importlib.metadata import version

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

import itemcf_db.cli.commands  # noqa: F401 - importing it registers the commands
from itemcf_db.cli import terminal
from itemcf_db.cli.flags import create_parameters
from itemcf_db.cli.options import CommonOptions
from itemcf_db.cli.registry import COMMANDS, Handler, RegisteredCommand


def _process_value(option: TyperOption, ctx: Any, value: Any) -> Any:
    """Typer converts each value with Pydantic, which is slow to import. Defaults and text need no conversion."""
    is_text = option.type_descriptor.annotation in (str, list[str]) and option.callback is None
    if not option.required and (is_text or value is option.default):
        return value
    return TyperOption.process_value(option, ctx, value)


def _adapt_parameters(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if isinstance(parameter, TyperOption):
            parameter.process_value = partial(_process_value, parameter)  # type: ignore[method-assign]
            if parameter.is_flag:
                parameter.metavar = ""  # Without a metavar, Typer shows the type `<bool>` beside the flag.
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _adapt_parameters(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._validate_single_values(ctx, list(args))
        return super().parse_args(ctx, args)

    def _validate_single_values(self, ctx: Any, args: list[str]) -> None:
        """Typer keeps only the last value of a repeated flag, so parse `args` once with every flag repeatable."""
        parameters = [copy(parameter) for parameter in self.get_params(ctx)]
        single_valued = [option for option in parameters if isinstance(option, TyperOption) and not option.multiple]
        for option in single_valued:
            option.multiple = True
        parser = TyperCommand(self.name, params=parameters, add_help_option=False).make_parser(ctx)
        parsed_values, _, _ = parser.parse_args(args)
        for option in single_valued:
            values = list(dict.fromkeys(parsed_values.get(option.name or "", ())))
            if len(values) > 1 and option.is_flag:
                ctx.fail(f"Give either {option.opts[0]} or {option.secondary_opts[0]}, not both.")
            if len(values) > 1:
                ctx.fail(f"{option.opts[0]} takes one value; got {' and '.join(map(repr, values))}.")


class _CommandGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _adapt_parameters(super().get_params(ctx))

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        """Print a usage error like any other: unwrapped, and without control characters."""
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*arguments, **options) or 0)
        except typer.TyperException as error:
            if message := error.format_message():  # It is empty where Typer has shown the help instead.
                terminal.print_error(f"{message}\nAdd --help to see the options.")
            sys.exit(error.exit_code)


def create_app(only_command: str | None = None) -> typer.Typer:
    """The app with every command or, if `only_command` names one, with that one alone."""
    app = typer.Typer(
        cls=_CommandGroup,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback()
    def describe_app(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        """Recommendations from an interaction log, in one DuckDB file. To see it work: itemcf-db demo"""

    names = [only_command] if only_command in COMMANDS else list(COMMANDS)
    for name in names:
        command = COMMANDS[name]
        first_sentence = re.split(r"[.]\s", command.handler.__doc__ or "")[0] + "."
        app.command(name, cls=_Command, short_help=first_sentence)(_wrap_handler(command))
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"itemcf-db {version('itemcf-db')}")
        raise typer.Exit


def _wrap_handler(command: RegisteredCommand) -> Handler:
    """A function whose signature has every flag of `command`, which is what Typer inspects."""

    def invoke(**flags: Any) -> None:
        typed_flags = {name: value for name, value in flags.items() if value is not None and value != []}
        common = CommonOptions.from_options(typed_flags)
        for option_field in fields(CommonOptions):
            typed_flags.pop(option_field.name, None)
        with terminal.report_to_terminal(common):
            command.handler(common, **typed_flags)

    _, *handler_parameters = inspect.signature(command.handler).parameters.values()
    parameters = [parameter for parameter in handler_parameters if parameter.kind != parameter.VAR_KEYWORD]
    parameters += create_parameters(command.options)
    invoke.__doc__ = command.handler.__doc__
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke
