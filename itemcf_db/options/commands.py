"""Which options each command takes. The CLI, the Python API, its typed keywords and the server all read this table."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from typing import Any

from itemcf_db.errors import ErrorCode, OptionError
from itemcf_db.messages import Option
from itemcf_db.options.base import OptionGroup, suggest_name
from itemcf_db.options.evaluation import SearchOptions, SplitOptions
from itemcf_db.options.execution import LocalOptions, Resources, RunOptions
from itemcf_db.options.loading import LoadOptions
from itemcf_db.options.model import ModelSettings, ResetOptions
from itemcf_db.options.rules import ItemRules, ListRules


@dataclass(frozen=True)
class CommandOptions:
    """The options of `groups`, without those in `excluded`. Each of `repeatable` takes a list of values to compare."""

    groups: tuple[type[OptionGroup], ...] = ()
    excluded: tuple[str, ...] = ()
    repeatable: tuple[str, ...] = ()

    def get_fields(self) -> dict[str, Field[Any]]:
        """The options by name. Where two groups declare one name, the later group's declaration applies."""
        return {
            option_field.name: option_field
            for group in self.groups
            for option_field in fields(group)
            if option_field.name not in self.excluded
        }


COMMAND_OPTIONS = frozendict(
    demo=CommandOptions((LocalOptions,)),
    load=CommandOptions((LoadOptions, Resources)),
    build=CommandOptions((ModelSettings, ResetOptions, RunOptions)),
    recommend=CommandOptions((ListRules, LocalOptions)),
    recommend_page=CommandOptions((LocalOptions,)),  # Each row has its own list rules.
    similar=CommandOptions((ItemRules, LocalOptions)),
    predict=CommandOptions((LocalOptions,)),
    # The excluded rules reorder a list, and change no score.
    explain=CommandOptions((ListRules, LocalOptions), excluded=("max_per", "category_penalty", "offset")),
    score=CommandOptions((RunOptions,)),
    audience=CommandOptions((RunOptions,)),
    export=CommandOptions((ListRules, RunOptions)),
    # Metrics are computed on the top of each list, so there is no offset.
    evaluate=CommandOptions(
        (ModelSettings, ResetOptions, SplitOptions, ListRules, RunOptions),
        excluded=("offset",),
        repeatable=("similarity", "k"),
    ),
    tune=CommandOptions(
        (SearchOptions, ModelSettings, ResetOptions, SplitOptions, ListRules, RunOptions), excluded=("offset",)
    ),
    assign_variant=CommandOptions(),
    experiment=CommandOptions((Resources,)),
    sql=CommandOptions((Resources,)),
    models=CommandOptions(),
    info=CommandOptions(),
    report=CommandOptions((LocalOptions,)),
    # Each request gives the excluded rules.
    serve=CommandOptions(
        (ItemRules, Resources), excluded=("exclude", "match", "max_per", "category_penalty", "new", "offset")
    ),
    forget=CommandOptions((RunOptions,)),
)


def validate_option_names(options: Mapping[str, Any], command_options: CommandOptions) -> None:
    """Raise OptionError if `options` has a keyword that the command does not take."""
    known_names = command_options.get_fields()
    for name, value in options.items():
        if name in command_options.excluded:
            if value:
                raise OptionError(t"This command does not take {Option(name)}.", code=ErrorCode.UNKNOWN_OPTION)
        elif name not in known_names:
            suggestion = suggest_name(name, known_names)
            raise OptionError(f"There is no option {name!r} here.{suggestion}", code=ErrorCode.UNKNOWN_OPTION)
