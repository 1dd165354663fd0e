"""Reads a model's score from its SQL macros, as the expression trees that the ranking kernels are generated from.

Each `*_ROLES` mapping gives the expression for every column of the relation that a macro reads.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from itemcf_db.catalog.records import Model
from itemcf_db.catalog.sql_files import format_signal_call
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, render_sql
from itemcf_db.engine.expression import (
    ONE,
    ZERO,
    Column,
    Expression,
    Side,
    make_call,
    replace_sums,
    substitute_columns,
)
from itemcf_db.engine.plan_parser import ID, Aggregation, parse_aggregation
from itemcf_db.ranking.kernels.cold_start import MergeLengths
from itemcf_db.ranking.kernels.formula import ListFormula, SignalTerm
from itemcf_db.training.fit.signals import SELF_EDGE_TABLES, TIME_BUCKET_TABLE


def _make_roles(side: Side, *names: str) -> dict[str, Expression]:
    return {name: Column(side, name) for name in names}


PAIR_ROLES: dict[str, Expression] = {"user_key": Column("row", ID), "item_key": Column("col", ID)}
HISTORY_ROLES = {
    **PAIR_ROLES,
    **_make_roles("left", "value", "steps_back", "age", "time_bucket", "events", "kinds", "is_seen"),
    **_make_roles("left", "step_items", "in_session"),
    **_make_roles("row", "user_items", "user_total", "user_steps", "session_items", "has_session"),
}
CONTRIBUTION_ROLES = {
    **PAIR_ROLES,
    **_make_roles("key", "similarity", "amount", "recency"),  # Each `EdgeSignal` substitutes its own expressions.
    **_make_roles("fixed", "signal", "weight"),
    **_make_roles("row", "user_offset"),
    **_make_roles("col", "item_offset"),
}
TERM_ROLES = {
    **PAIR_ROLES,
    **_make_roles("key", "term"),
    **_make_roles("col", "hot_score", "seen", "tie_rank", "returning_term", "session_term", "boost_factor"),
    **_make_roles("row", "has_session"),
    **_make_roles("fixed", "popularity_scale"),
}
CANDIDATE_ROLES = _make_roles("fixed", "score", "preceding_count", "penalty_rate", "is_scored", "boost")
HAS_SESSION = HISTORY_ROLES["has_session"]
EDGE_WEIGHT = Column("right", "edge_weight")
# The parser types every column as DOUBLE, so this restores the booleans that the history macros expect.
POSITIVE_HISTORY = Sql("SELECT * REPLACE (is_seen > 0 AS is_seen), true AS liked FROM history_rows")


class EdgeSignal(NamedTuple):
    """A signal that sums over edges. `columns` replaces columns of CONTRIBUTION_ROLES."""

    columns: dict[str, Expression]
    edge_query: Sql
    name: str = "neighbors"
    is_by_time: bool = False
    weights: tuple[float, float] = (1, 1)  # For a returning user, and for a session.


class KernelDefinition(NamedTuple):
    """A formula, and for each of its edge tables a query of source_key, item_key and the edge weight."""

    formula: ListFormula
    edge_queries: list[Sql]
    # If there are session weights: `formula` for a returning user, and for a session.
    weight_set_formulas: tuple[ListFormula, ...] = ()


def read_list_kernel_definition(db: Database, model: Model) -> KernelDefinition:
    schema = model.schema
    signals = _read_edge_signals(db, model)
    edge_queries = _list_edge_queries(signals)
    generic_term = parse_aggregation(
        db, t"SELECT term FROM {schema}.terms('contribution_rows')", "contribution_rows", CONTRIBUTION_ROLES
    )
    terms = [_specialize_term(generic_term, signal, edge_queries.index(signal.edge_query)) for signal in signals]
    score = _read_score(db, model)
    penalty_query = t"""
        WITH typed_candidates AS (SELECT * REPLACE (is_scored > 0 AS is_scored) FROM candidate_values)
        SELECT tier, strength FROM {schema}.penalized_scores('typed_candidates')
    """
    tier, strength = parse_aggregation(db, penalty_query, "candidate_values", CANDIDATE_ROLES).outputs
    formula = ListFormula(
        score=_add_terms(score, terms),
        has_score=_combine_operands("or", [term.having for term in terms]),
        history_value=_get_history_value(model),
        penalty_tier=tier,
        penalized_strength=strength,
        boosted_score=_read_boosted_score(db, is_log_odds=t"{schema}.is_fitted() AND is_scored > 0"),
        table_count=len(edge_queries),
        scores_repeats=model.stats.is_fitted,
        time_table=next((edge_queries.index(signal.edge_query) for signal in signals if signal.is_by_time), None),
        merges_ties=model.stats.merges_ties,
    )
    weight_set_formulas = []
    for has_session in (False, True) if model.stats.has_session_weights else ():
        used_terms = [term for term, signal in zip(terms, signals, strict=True) if signal.weights[has_session]]
        has_score = _combine_operands("or", [term.having for term in used_terms])
        weight_set_formulas.append(
            replace(
                formula,
                score=_fix_weight_set(_add_terms(score, used_terms), has_session),
                has_score=_fix_weight_set(has_score, has_session),
            )
        )
    return KernelDefinition(formula, edge_queries, tuple(weight_set_formulas))


def _add_terms(score: Expression, terms: list[Aggregation]) -> Expression:
    return replace_sums(
        score, _combine_operands("+", [make_call("if", term.having, term.outputs[0], ZERO) for term in terms])
    )


def _fix_weight_set(expression: Expression, has_session: bool) -> Expression:
    value = ONE if has_session else ZERO
    return substitute_columns(expression, lambda column: value if column == HAS_SESSION else column)


def read_signal_terms(db: Database, model: Model) -> dict[str, SignalTerm]:
    """Return, by signal name, each edge signal's term of the score, and one edge's contribution to that term."""
    generic_term = parse_aggregation(
        db,
        t"SELECT term, scale FROM {model.schema}.terms('contribution_rows')",
        "contribution_rows",
        CONTRIBUTION_ROLES,
    )
    term, scale = generic_term.outputs
    roles = _make_roles("key", "similarity", "amount") | {"scale": scale}
    (contribution,) = parse_aggregation(
        db, "SELECT cf_work.contribution(similarity, amount, scale) FROM edge_values", "edge_values", roles
    ).outputs
    generic_term = replace(generic_term, outputs=(term, contribution))

    signals = _read_edge_signals(db, model)
    edge_queries = _list_edge_queries(signals)
    signal_terms = {}
    for signal in signals:
        table = edge_queries.index(signal.edge_query)
        specialized_term = _specialize_term(generic_term, signal, table)
        signal_terms[signal.name] = SignalTerm(table, specialized_term.having, *specialized_term.outputs)
    return signal_terms


def read_cold_start_kernel_definition(db: Database, model: Model) -> KernelDefinition:
    """Return the definition that scores cold-start items. The category penalty does not apply to them."""
    roles = PAIR_ROLES | {"edge_weight": Column("right", "0"), "user_items": HISTORY_ROLES["user_items"]}
    scores = parse_aggregation(db, "SELECT score FROM cf_work.cold_start_scores('text_edges')", "text_edges", roles)
    formula = ListFormula(
        score=scores.outputs[0],
        has_score=scores.having,
        history_value=ONE,
        penalty_tier=ONE,
        penalized_strength=ONE,
        boosted_score=_read_boosted_score(db, is_log_odds="false"),
        table_count=1,
        scores_repeats=False,
    )
    edge_query = render_sql(t"SELECT source_key, item_key, edge_weight FROM {model.schema}.cold_start_edges()")
    return KernelDefinition(formula, [edge_query])


def read_merge_lengths(db: Database) -> MergeLengths[Expression]:
    """Return the lengths of the main and the cold-start list, as formulas of `length`, `quota` and `page_length`."""
    roles = _make_roles("fixed", "length", "quota", "page_length")
    query = "SELECT cf_work.overfetch_length(length, quota), cf_work.cold_start_depth(page_length) FROM request_values"
    return MergeLengths(*parse_aggregation(db, query, "request_values", roles).outputs)


def _read_score(db: Database, model: Model) -> Expression:
    """Return the score, in which a sum stands for the total of the edge signals' terms."""
    has_session = t"{model.schema}.has_session_weights() AND has_session > 0"
    query = t"""
        WITH chosen_terms AS (
            SELECT *, cf_work.scale_popularity(
                cf_work.choose_by_session({has_session}, returning_term, session_term), popularity_scale, true
            ) AS item_term
            FROM all_terms
        )
        SELECT score FROM {model.schema}.scores('chosen_terms')
    """
    roles = TERM_ROLES | {"returning_term": Column("col", "item_term")}
    return parse_aggregation(db, query, "all_terms", roles).outputs[0]


def _read_boosted_score(db: Database, is_log_odds: Statement) -> Expression:
    query = t"SELECT cf_work.boosted(score, boost, {is_log_odds:sql}) FROM candidate_values"
    return parse_aggregation(db, query, "candidate_values", CANDIDATE_ROLES).outputs[0]


def _read_edge_signals(db: Database, model: Model) -> list[EdgeSignal]:
    schema = model.schema
    if model.settings.by == "user":
        # A neighboring user is one more history entry, whose value is the similarity of the two users.
        columns = {"similarity": HISTORY_ROLES["value"], "amount": EDGE_WEIGHT, "recency": ONE}
        edge_query = t"SELECT source_key + {model.stats.item_count}, item_key, amount FROM {schema}.user_interactions()"
        return [EdgeSignal(columns, render_sql(edge_query))]
    if model.stats.is_fitted:
        rows = db.fetch_rows(t"""
            SELECT name, through, weight, session_weight FROM {schema}.signal_weights
            WHERE through NOT NULL ORDER BY through, name
        """)
        return [_read_fitted_signal(db, model, *row) for row in rows]
    query = t"""
        WITH positive_rows AS ({POSITIVE_HISTORY})
        SELECT amount, recency FROM {schema}.weighted_history('positive_rows')
    """
    amount, recency = _parse_history_query(db, model, query)
    edge_query = t"SELECT source_key, item_key, similarity FROM {schema}.neighbor_edges()"
    return [EdgeSignal({"similarity": EDGE_WEIGHT, "amount": amount, "recency": recency}, render_sql(edge_query))]


def _read_fitted_signal(
    db: Database, model: Model, name: str, through: str, weight: float, session_weight: float
) -> EdgeSignal:
    """`through` names the edge table that the signal `name` sums over."""
    signal_call = format_signal_call(name, model.stats.event_kinds, Sql("'weighted_rows'"))
    query = t"""
        WITH positive_rows AS ({POSITIVE_HISTORY}),
            weighted_rows AS (FROM {model.schema}.positive_history('positive_rows'))
        SELECT cf_work.scale_history_weight(amount, relative_weight, {through in SELF_EDGE_TABLES})
        FROM {signal_call:sql}
    """
    (amount,) = _parse_history_query(db, model, query)
    weight_query = t"SELECT cf_work.choose_by_session(has_session > 0, {weight}::DOUBLE, {session_weight}::DOUBLE)"
    (chosen_weight,) = _parse_history_query(db, model, t"{weight_query} FROM history_rows")
    if not (weight and session_weight):  # The kernel skips the edges of an entry whose amount is 0.
        amount = make_call("if", chosen_weight, amount, ZERO)
    edge_query = t"SELECT source_key, item_key, similarity FROM {model.schema}.signal_edges() WHERE through = {through}"
    columns = {"similarity": EDGE_WEIGHT, "amount": amount, "weight": chosen_weight}
    return EdgeSignal(columns, render_sql(edge_query), name, through == TIME_BUCKET_TABLE, (weight, session_weight))


def _parse_history_query(db: Database, model: Model, query: Statement) -> tuple[Expression, ...]:
    """Return the outputs of `query`, which reads `history_rows`. Constant columns are never fetched."""
    roles = HISTORY_ROLES | {"value": _get_history_value(model)}
    if not model.settings.target:
        roles |= {"kinds": ONE, "is_seen": ONE}
    if not model.stats.has_session_weights:
        roles |= {"in_session": ZERO, "session_items": ZERO, "has_session": ZERO}
    if not model.stats.merges_ties:
        roles |= {"step_items": ONE, "user_steps": roles["user_items"]}
    return parse_aggregation(db, query, "history_rows", roles).outputs


def _get_history_value(model: Model) -> Expression:
    return ONE if model.settings.value == "binary" else HISTORY_ROLES["value"]


def _list_edge_queries(signals: list[EdgeSignal]) -> list[Sql]:
    """Return the distinct edge queries. Signals with the same query share one table."""
    return list(dict.fromkeys(signal.edge_query for signal in signals))


def _specialize_term(generic_term: Aggregation, signal: EdgeSignal, table: int) -> Aggregation:
    """Substitute the columns of `signal` in `generic_term`, with the edge weights of `table`."""

    def bind_to_table(column: Column) -> Expression:
        return Column("right", str(table)) if column.side == "right" else column

    def replace_column(column: Column) -> Expression:
        return substitute_columns(signal.columns.get(column.name, column), bind_to_table)

    return generic_term.map_expressions(lambda expression: substitute_columns(expression, replace_column))


def _combine_operands(operator: str, operands: list[Expression]) -> Expression:
    return reduce(partial(make_call, operator), operands) if operands else ZERO
