"""Generates a command's Typer parameters from the declarations of its options."""

import inspect
from dataclasses import Field
from typing import Annotated, Any, get_args

import typer

from itemcf_db.options.base import get_flag
from itemcf_db.options.commands import CommandOptions
from itemcf_db.options.model import DATA_PANEL, FIT_PANEL, HAND_SCORING_PANEL, NEIGHBOR_PANEL

MAX_METAVAR_LENGTH = 12  # A longer list of choices would be wrapped in the middle of a word.
MODEL_PANEL = "Model options"
COMMON_PANEL = "Common options"
PANEL_BY_GROUP = frozendict(
    LoadOptions="Load options",
    SearchOptions="Search options",
    ModelSettings=MODEL_PANEL,
    ResetOptions=MODEL_PANEL,
    SplitOptions="Split options",
    ItemRules="List rules",
    ListRules="List rules",
    OutputOptions="Output options",
)
# The order of the panels in --help: what most users need comes first.
PANEL_ORDER = (*PANEL_BY_GROUP.values(), COMMON_PANEL, DATA_PANEL, FIT_PANEL, NEIGHBOR_PANEL, HAND_SCORING_PANEL)


def create_parameters(options: CommandOptions) -> list[inspect.Parameter]:
    """One keyword-only parameter for each option, in the order of the panels."""
    default_panels = {
        name: PANEL_BY_GROUP.get(group.__name__, COMMON_PANEL)
        for group in options.groups
        for name in group.__dataclass_fields__
    }
    option_fields = options.get_fields()
    panels = {
        name: option_field.metadata["panel"] or default_panels[name] for name, option_field in option_fields.items()
    }
    return [
        _create_parameter(option_fields[name], panels[name], name in options.repeatable)
        for name in sorted(option_fields, key=lambda name: PANEL_ORDER.index(panels[name]))
    ]


def _create_parameter(option_field: Field[Any], panel: str, compares_values: bool) -> inspect.Parameter:
    """Values stay text here. The option's own parser reads them, for the CLI and the API alike."""
    metadata = option_field.metadata
    flag = get_flag(option_field)
    help_text = metadata["help"]
    metavar = None
    value_type: Any
    if bool in (option_field.type, *get_args(option_field.type)):
        value_type = bool
        if option_field.default is not False:
            flag = f"{flag}/--no-{flag.removeprefix('--')}"
    else:
        value_type = tuple[str, str] if metadata["takes_pair"] else str
        metavar = metadata["metavar"] or metadata["parse"].__doc__ or "TEXT"
        if len(metavar) > MAX_METAVAR_LENGTH and "|" in metavar:
            help_text += f" One of: {metavar.replace('|', ', ')}."
            metavar = "NAME"
        if compares_values or metadata["repeatable"]:
            value_type = list[value_type]
            help_text += " Repeatable."
    if default := _format_default(option_field.default):
        help_text += f" Default: {default}."
    typer_option = typer.Option(
        flag,
        help=help_text,
        metavar=metavar,
        envvar=metadata["envvar"],
        show_default=False,
        rich_help_panel=panel,
    )
    annotation = Annotated[value_type | None, typer_option]
    return inspect.Parameter(option_field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _format_default(default: object) -> str | None:
    match default:
        case bool():
            return "on" if default else None
        case float():
            return f"{default:g}"
        case str() | int():
            return str(default)
    return None
