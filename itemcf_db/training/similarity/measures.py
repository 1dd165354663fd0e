"""Finding a built-in or custom similarity measure, and resolving the options that depend on it."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from string.templatelib import Template
from typing import Any

from itemcf_db.catalog.sql_files import LATE_BINDING_PARAMETER, read_sql_files
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import format_named_arguments
from itemcf_db.errors import ErrorCode, OptionError, QueryError
from itemcf_db.options.base import parse_option, suggest_name
from itemcf_db.options.model import AUTO, MAX_K, ModelSettings
from itemcf_db.options.parsers import make_int_parser, make_number_parser
from itemcf_db.training.similarity import compatibility
from itemcf_db.training.similarity.macro_files import MacroKind, install_if_file

MEASURE_KIND = MacroKind(
    noun="measure",
    suffix="_similarity",
    contract="A measure is a table macro, NAME_similarity, with one row per pair and the columns "
    "item_id, neighbor_id, similarity and support.",
)
GRAM_SUFFIX = "_gram"  # It ends the name of a built-in macro that gives a Gram matrix instead of similarities.
FITTED_SCORE_MEASURE = "balanced"  # The measure of the model's own neighbors under `similarity="auto"`.
DEFAULT_K = 100
NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*")


class Solver(Enum):
    """How the rows of a measure's macro become the stored neighbor weights."""

    NONE = auto()  # The macro's similarities are the weights.
    MATRIX_INVERSE = auto()  # The macro gives a Gram matrix, whose inverse gives the weights. See ease.py.
    COORDINATE_DESCENT = auto()  # The macro selects the neighbors, and a regression fits their weights. See refit.py.


SOLVERS_BY_MACRO = frozendict(ease_gram=Solver.MATRIX_INVERSE, refit_similarity=Solver.COORDINATE_DESCENT)


@dataclass(frozen=True)
class Measure:
    """The macro of a measure or of a signal. Its COMMENT holds its defaults and the ranges that `tune` searches."""

    name: str
    macro: str
    comment: str
    parameters: dict[str, float | None]  # With their defaults, which DuckDB does not report for a custom macro.

    @property
    def solver(self) -> Solver:
        return SOLVERS_BY_MACRO.get(self.macro, Solver.NONE)

    @property
    def defaults(self) -> dict[str, str]:
        return self.parse_comment_section("Defaults")

    @property
    def max_table_k(self) -> int:
        """The limit on the neighbors of each item, for a measure that only signals use."""
        return int(self.parse_comment_section("Table").get("k", MAX_K))

    @property
    def path_table(self) -> str | None:
        """The neighbor table whose paths the measure reads, or None if it reads `co_ratings`."""
        return self.parse_comment_section("Table").get("paths")

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        ranges = {}
        for parameter, text in self.parse_comment_section("Tune").items():
            low, _, high = text.partition("..")
            if high:
                ranges[parameter] = (float(low), float(high))
        return ranges

    def parse_comment_section(self, heading: str) -> dict[str, str]:
        """Parse the part of the COMMENT that has the form `<heading>: key=value, key=value`."""
        section = re.search(rf"{heading}: ((?:\w+=[\w.-]*\w(?:, )?)+)", self.comment)
        return dict(entry.split("=") for entry in section[1].split(", ") if entry) if section else {}

    def parse_smoothing_constant(self) -> float:
        """Return the constant that `normalize="sum"` adds to each divisor. Its key in the COMMENT is `doubt`."""
        value = self.defaults.get("doubt", 0)
        try:
            return make_number_parser(0)(value)
        except ValueError as error:
            raise OptionError(
                t"The smoothing constant doubt in the COMMENT of {self.macro} cannot be {value!r}: {error}.",
                code=ErrorCode.INVALID_VALUE,
            ) from None

    def format_call(self, params: dict[str, float]) -> Template:
        return t"{self.macro:id}({format_named_arguments(params)})"


@cache
def get_built_in_macros(suffix: str = MEASURE_KIND.suffix, directory: str = "3_similarity") -> dict[str, Measure]:
    """Return the macros of a `directory` of sql/ whose names end in `suffix`, by their names without it."""
    macros = {}
    for file in read_sql_files():
        if file.directory_name == directory and file.name.endswith((suffix, GRAM_SUFFIX)):
            name = file.name.rpartition("_")[0]
            defaults = re.findall(r"(\w+) := ([\d.-]+)", file.signature)
            macros[name] = Measure(name, file.name, file.comment, {key: float(value) for key, value in defaults})
    return macros


def read_custom_macros(db: Database, suffix: str = MEASURE_KIND.suffix) -> dict[str, Measure]:
    """Return the user's table macros whose names end in `suffix`, by their names without it."""
    rows = db.fetch_rows(t"""
        SELECT lower(function_name), coalesce(comment, ''),
            list_filter(parameters, lambda name: name <> {LATE_BINDING_PARAMETER})
        FROM duckdb_functions()
        WHERE database_name = current_database() AND schema_name = 'main' AND function_type = 'table_macro'
            AND ends_with(lower(function_name), {suffix})
    """)
    # `ease_similarity` is no file's name, but would shadow the built-in measure `ease`.
    reserved_names = {file.name for file in read_sql_files()} | {"ease_similarity"}
    macros = {}
    for macro, comment, parameters in rows:
        if macro not in reserved_names:
            name = macro.removesuffix(suffix)
            macros[name] = Measure(name, macro, comment, dict.fromkeys(parameters))
    return macros


def find_measure(db: Database, name: str) -> Measure:
    if name == AUTO:
        name = FITTED_SCORE_MEASURE
    if name in get_built_in_macros():
        return get_built_in_macros()[name]
    known_measures = get_built_in_macros() | read_custom_macros(db)
    if measure := known_measures.get(name.lower().removesuffix(MEASURE_KIND.suffix)):
        return measure
    raise OptionError(
        f"There is no measure {name!r}.{suggest_name(name, [AUTO, *known_measures])} Choose from {AUTO}, "
        f"{', '.join(sorted(known_measures))}, or give the .sql file that defines the macro "
        f"{name}{MEASURE_KIND.suffix}."
    )


def resolve_measure(db: Database, requested: ModelSettings) -> tuple[ModelSettings, Measure]:
    """Return `requested`, validated and completed with the defaults of its measure, and that measure."""
    measure = find_measure(db, install_if_file(db, requested.similarity, MEASURE_KIND))
    _validate_parameter_names(measure, requested.params)
    if measure.name not in get_built_in_macros():
        validate_contract(db, measure, requested.params)
    defaults = derive_defaults(requested, measure)
    missing = {name: default for name, default in defaults.items() if getattr(requested, name) is None}
    settings = replace(requested, similarity=AUTO if requested.is_auto else measure.name, **missing)
    compatibility.validate_settings(settings, measure.defaults)
    return settings, measure


def derive_defaults(settings: ModelSettings, measure: Measure) -> dict[str, Any]:
    """Return the default of each option that depends on the measure or on other options."""
    scoring = "mean" if settings.neighborhood == "rated" else "sum"
    value = settings.click_value if (settings.scoring or scoring) == "sum" else "rating"
    return {
        "k": parse_option("k", make_int_parser(1, MAX_K), measure.defaults.get("k", DEFAULT_K)),
        "normalize": measure.defaults.get("normalize", "none"),
        "value": measure.defaults.get("value", value),
        "scoring": scoring,
    }


def validate_contract(db: Database, measure: Measure, params: dict[str, float]) -> None:
    """Verify that the macro of `measure` binds with `params`, and has the required columns."""
    try:
        described_columns = db.fetch_rows(t"DESCRIBE SELECT * FROM {measure.format_call(params)}")
    except QueryError as error:
        raise OptionError(t"The measure {measure.name} does not run: {error}") from error
    column_types = {column.lower(): column_type for column, column_type, *_ in described_columns}
    for column in ("item_id", "neighbor_id", "similarity", "support"):
        if column not in column_types:
            raise OptionError(f"{measure.macro} has no column {column}. {MEASURE_KIND.contract}")
        if not column.endswith("_id") and not NUMERIC_TYPES.fullmatch(column_types[column]):
            raise OptionError(f"The column {column} of {measure.macro} must be a number; got {column_types[column]}.")


def _validate_parameter_names(measure: Measure, params: dict[str, float]) -> None:
    for parameter in params:
        if parameter not in measure.parameters:
            hint = f"Its parameters are {', '.join(measure.parameters)}." if measure.parameters else "It has none."
            raise OptionError(f"{measure.name} has no parameter {parameter!r}. {hint}")
