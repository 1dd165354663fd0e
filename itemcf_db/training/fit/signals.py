"""Finding the built-in and custom signals, and selecting the candidate signals of a fit.

An item signal gives each item a strength. A history signal gives each item of a user's history an amount, which a
neighbor table passes on to that item's neighbors.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from itemcf_db.catalog.records import Model
from itemcf_db.catalog.sql_files import OWN_EVENT_PREFIX, format_signal_call
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql
from itemcf_db.engine.expression import ONE, Column
from itemcf_db.engine.plan_parser import ID, UnsupportedQueryError, parse_aggregation
from itemcf_db.errors import OptionError, QueryError
from itemcf_db.options.base import suggest_name
from itemcf_db.training.similarity import measures
from itemcf_db.training.similarity.macro_files import MacroKind, install_if_file
from itemcf_db.training.similarity.measures import Measure, Solver

SUFFIX = "_signal"
SQL_DIRECTORY = "signals"
SIGNAL_KIND = MacroKind(
    noun="signal",
    suffix=SUFFIX,
    contract="A signal is a table macro, NAME_signal. NAME_signal(likes) gives item_id and strength. "
    "NAME_signal(history) gives `*, amount`, with one row for each row of query_table(history).",
)

# The values of `through=` in a signal's COMMENT that are not the name of a measure.
MODEL_NEIGHBORS = "neighbors"  # The model's own neighbor table.
IDENTITY_TABLE = "itself"  # No table: an item's amount goes to the same item.
TIME_BUCKET_TABLE = "time"  # A table whose rows are keyed by time bucket instead of by item.
REPURCHASE_TABLE = "repurchase"  # Each item's only neighbor is itself, weighted by its repurchase rate.
SELF_EDGE_TABLES = (IDENTITY_TABLE, REPURCHASE_TABLE)
MACRO_TABLES = (TIME_BUCKET_TABLE, REPURCHASE_TABLE)  # Each is the result of the macro `<name>_edges`.

NEIGHBORS_SIGNAL = "neighbors"  # The signal that is plain item-based filtering.
# The values of `needs=` in a signal's COMMENT.
REQUIREMENTS = frozenset({"time", "order", "sessions", "baskets", "target", "repeats"})
# The event counts of a log without timestamps for which `offered=untimed` applies. With fewer events a regression is
# not worth compiling, and with more it is too slow.
UNTIMED_EVENT_COUNTS = range(50_000, 3_000_001)

HISTORY_VALUE_COLUMNS = (
    *("steps_back", "age", "time_bucket", "events", "kinds"),
    *("seen", "user_items", "half_life", "relative_weight"),
    *("step_items", "user_steps", "in_session", "session_items"),
)
HISTORY_COLUMN_ROLES = {
    "user_key": Column("row", ID),
    "item_key": Column("col", ID),
    **{name: Column("left", name) for name in HISTORY_VALUE_COLUMNS},
}
# A history signal must not change these.
PASS_THROUGH_COLUMNS = ("user_key", "item_key", "time_bucket", "relative_weight", "session_items")
SENTENCE_END = re.compile(r"\.(?:$| (?=[A-Z]))")


@dataclass(frozen=True)
class Signal:
    """A signal's name, and what its macro's COMMENT declares."""

    name: str
    description: str
    neighbor_table: str | None  # The key `through`. It is None for an item signal.
    requirements: frozenset[str] = frozenset()  # The key `needs`: what the log must have.
    allows_negative_weight: bool = False  # The entry `weight=any`.
    offered: str | None = None  # When it is a candidate: None for always, "sessions", "last", "untimed" or "asked".

    @classmethod
    def from_macro(cls, macro: Measure, *, reads_history: bool = False) -> Signal:
        entries = macro.parse_comment_section("Signal")
        return cls(
            name=macro.name,
            description=" ".join(macro.comment.partition("Signal:")[0].split()),
            neighbor_table=entries.get("through", MODEL_NEIGHBORS if reads_history else None),
            requirements=REQUIREMENTS.intersection(entries.get("needs", "").split(".")),
            allows_negative_weight=entries.get("weight") == "any",
            offered=entries.get("offered"),
        )

    @property
    def is_history_signal(self) -> bool:
        return self.neighbor_table is not None

    @property
    def summary(self) -> str:
        """The first sentence of `description`, without its period."""
        return SENTENCE_END.split(self.description)[0]

    def format_call(self, relation_name: str) -> Sql:
        return Sql(format_signal_call(self.name, (), render_sql(t"{relation_name:literal}")))


type SignalWeights = dict[Signal, float]


class WeightSets(NamedTuple):
    """A fitted score's three sets of weights. A signal that a set lacks has the weight 0 in it."""

    returning: SignalWeights
    session: SignalWeights
    new_user: SignalWeights

    def list_signals(self) -> list[Signal]:
        return list(self.returning | self.session | self.new_user)


def resolve_signals(db: Database, names_or_paths: tuple[str, ...]) -> list[Signal]:
    """Return the signals that the option `signals` names. A .sql file is installed first."""
    return [_find_signal(db, install_if_file(db, name_or_path, SIGNAL_KIND)) for name_or_path in names_or_paths]


def list_built_in_signals() -> list[Signal]:
    return [Signal.from_macro(macro) for macro in measures.get_built_in_macros(SUFFIX, SQL_DIRECTORY).values()]


def select_candidate_signals(model: Model, requested_signals: list[Signal], met_requirements: set[str]) -> list[Signal]:
    """Return the built-in signals that apply to `model`, and `requested_signals`, if the log meets their needs."""
    conditions = {None, "sessions", model.settings.fit_for}
    if "order" not in met_requirements and model.stats.event_count in UNTIMED_EVENT_COUNTS:
        conditions.add("untimed")
    built_in_signals = [signal for signal in list_built_in_signals() if signal.offered in conditions]
    event_type_signals = [
        Signal(
            OWN_EVENT_PREFIX + event_type, f"Whether the user has the event {event_type} with the item.", IDENTITY_TABLE
        )
        for event_type in model.stats.event_kinds[1:]  # The first is the target.
    ]
    return [
        signal
        for signal in dict.fromkeys(built_in_signals + event_type_signals + requested_signals)
        if signal.requirements <= met_requirements
    ]


def list_neighbor_tables(signals: Iterable[Signal]) -> list[str]:
    """Return the neighbor tables that `signals` need in addition to the model's own."""
    tables = {signal.neighbor_table for signal in signals if signal.neighbor_table}
    return sorted(tables - {MODEL_NEIGHBORS, IDENTITY_TABLE})


def find_table_measure(db: Database, neighbor_table: str) -> Measure:
    """Return the measure that computes `neighbor_table`: one that only signals use, or any other."""
    signal_measures = measures.get_built_in_macros(directory=SQL_DIRECTORY)
    return signal_measures.get(neighbor_table) or measures.find_measure(db, neighbor_table)


def _find_signal(db: Database, requested_name: str) -> Signal:
    name = requested_name.lower().removesuffix(SUFFIX)
    built_in_macros = measures.get_built_in_macros(SUFFIX, SQL_DIRECTORY)
    if name in built_in_macros:
        return Signal.from_macro(built_in_macros[name])
    custom_macros = measures.read_custom_macros(db, SUFFIX)
    if name not in custom_macros:
        known_names = [*built_in_macros, *custom_macros]
        raise OptionError(
            f"There is no signal {requested_name!r}.{suggest_name(requested_name, known_names)} Choose from "
            f"{', '.join(sorted(known_names))}, or give the .sql file that defines the macro {name}{SUFFIX}."
        )
    macro = custom_macros[name]
    signal = Signal.from_macro(macro, reads_history="history" in macro.parameters)
    try:
        if signal.neighbor_table:
            _validate_history_signal(db, signal)
            _validate_neighbor_table(db, signal.neighbor_table)
        else:
            _validate_item_signal(db, signal)
    except (QueryError, UnsupportedQueryError) as error:
        raise OptionError(t"The signal {name} does not run: {error}\n{SIGNAL_KIND.contract}") from error
    return signal


def _validate_item_signal(db: Database, signal: Signal) -> None:
    db.execute(t"""
        WITH cf_likes AS (
            SELECT '' AS item_id, 0::DOUBLE AS age, 0::BIGINT AS users, 0::BIGINT AS buyers, 1::DOUBLE AS half_life,
                0::BIGINT AS steps_back
        )
        SELECT item_id, strength::DOUBLE FROM {signal.format_call("cf_likes")} LIMIT 0
    """)


def _validate_history_signal(db: Database, signal: Signal) -> None:
    query = t"SELECT {join_sql(', ', PASS_THROUGH_COLUMNS)}, amount FROM {signal.format_call('cf_history')}"
    aggregation = parse_aggregation(db, render_sql(query), "cf_history", HISTORY_COLUMN_ROLES)
    expected_outputs = tuple(HISTORY_COLUMN_ROLES[name] for name in PASS_THROUGH_COLUMNS)
    if aggregation.is_grouped or aggregation.where != ONE or aggregation.outputs[:-1] != expected_outputs:
        raise UnsupportedQueryError("it filters, groups or changes the rows of the history")


def _validate_neighbor_table(db: Database, neighbor_table: str) -> None:
    if neighbor_table in (MODEL_NEIGHBORS, IDENTITY_TABLE, *MACRO_TABLES):
        return
    measure = find_table_measure(db, neighbor_table)
    if measure.solver is Solver.MATRIX_INVERSE:
        raise OptionError(
            f"A signal requires similarities >= 0, so its COMMENT cannot have through={measure.name}. "
            "Use another measure."
        )
    if not measure.path_table:
        measures.validate_contract(db, measure, {})
