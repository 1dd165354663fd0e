"""A model's score as expression trees, which score_formula.py reads from the model's SQL."""

from dataclasses import dataclass
from typing import NamedTuple

from itemcf_db.engine.expression import Column, Expression, Side, find_columns

TIME_BUCKET = Column("left", "time_bucket")
IN_SESSION = Column("left", "in_session")
STEP_ID = Column("left", "step_id")  # It is equal for the adjacent entries of one step.
STEP_COLUMNS = ("steps_back", "step_items", "user_steps")
# The SQL columns that the kernels compute themselves, and the source that reads each one in the templates.
COMPUTED_COLUMNS = frozendict(
    steps_back="sources.steps_back[source]",
    step_items="sources.step_items[source]",
    user_steps="stats.user_steps",
    session_items="stats.session_items",
    has_session="stats.session_items",  # It is only compared with 0.
    popularity_scale="popularity_scale",
    user_items="stats.user_items",
    user_total="stats.user_total",
    user_offset="stats.user_offset",
    score="candidate_score",
    is_scored="is_scored",
    boost="boost",
    preceding_count="earlier_count",
    penalty_rate="category_penalty",
)


@dataclass(frozen=True)
class ListFormula:
    """A `left` column belongs to a history entry, and a `col` column to an item.

    The `right` column named i is the weight of an edge in table i.
    """

    score: Expression
    has_score: Expression
    history_value: Expression  # What a positive history entry adds to `user_total`.
    penalty_tier: Expression
    penalized_strength: Expression
    boosted_score: Expression
    table_count: int
    scores_repeats: bool  # Whether repeats are scored like any other item, instead of being preranked.
    time_table: int | None = None  # The table that is indexed by an entry's TIME_BUCKET instead of its node.
    merges_ties: bool = False  # Whether a step may have several entries.

    @property
    def reads_steps(self) -> bool:
        return any(map(self.has_column, STEP_COLUMNS))

    def has_column(self, name: str) -> bool:
        return any(column.name == name for column in find_columns(self.score, self.has_score))

    def list_features(self, side: Side) -> list[str]:
        """Return the names of the columns of `side` that the kernel needs as arrays."""
        columns = find_columns(self.score, self.has_score)
        if self.has_column("user_total"):
            columns |= find_columns(self.history_value)
        if self.has_column("session_items") or self.has_column("has_session"):
            columns.add(IN_SESSION)
        if self.merges_ties and self.reads_steps:
            columns.add(STEP_ID)
        if self.time_table is not None:
            columns.add(TIME_BUCKET)
        return sorted({column.name for column in columns if column.side == side} - COMPUTED_COLUMNS.keys())


class SignalTerm(NamedTuple):
    """One signal's term of a score. Where `condition` holds, each edge of `table` adds `contribution` to `term`."""

    table: int
    condition: Expression
    term: Expression
    contribution: Expression
