"""Checks a request against the model and the catalog, so that a failure is an `OptionError` that names the option."""

from dataclasses import replace
from typing import Literal

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, render_sql
from itemcf_db.errors import ErrorCode, OptionError, QueryError
from itemcf_db.messages import FILE, Command, MessageSource, Option
from itemcf_db.options.base import suggest_name
from itemcf_db.options.rules import ItemRules, ListRules, split_match_key

# Recommendation lists, item neighbors, user neighbors, and text neighbors.
type Capability = Literal["lists", "item", "user", "text"]

# The keys are the codes of the macro report_unmet_requirement.
UNMET_REQUIREMENT_MESSAGES = frozendict(
    built=t"There is no model yet. Run {Command('build')}.",
    lists=(
        t"{Option('neighborhood', 'rated')} only predicts ratings. "
        t"For lists, build with {Option('neighborhood', 'source')} or target."
    ),
    item=t"This request requires item neighbors, but the model is user-based. Run {Command('build', by='item')}.",
    user=t"This request requires user neighbors, but the model is item-based. Run {Command('build', by='user')}.",
    text=(
        t"{Option('new')} requires text neighbors. Load titles and rebuild. "
        t"A plain model also requires {Option('text_neighbors', True)}."
    ),
)


def require_capabilities(db: Database, model: Model, *capabilities: Capability) -> None:
    """Raise `OptionError` unless `model` has all of `capabilities`."""
    if requirement := db.fetch_value(t"SELECT {model.schema}.report_unmet_requirement({capabilities})"):
        raise OptionError(UNMET_REQUIREMENT_MESSAGES[requirement])


def format_allowed_items(model: Model, rules: ItemRules) -> Sql:
    """Return the call of the macro allowed_items that applies the filters and the boosts of `rules`."""
    filters = t"{rules.where}, {rules.match}, {rules.exclude}"
    return render_sql(
        t"{model.schema}.allowed_items({filters}, boosts := {rules.boost}, item_scale := {get_popularity_scale(rules)})"
    )


def get_popularity_scale(rules: ItemRules) -> float:
    return rules.popularity_scale if isinstance(rules, ListRules) else 1.0


def split_source_condition[Rules: ItemRules](db: Database, rules: Rules) -> tuple[Rules, str | None]:
    """Return the rules that hold for each item, and `rules.where` apart from them if it refers to `source`."""
    if rules.where and db.fetch_value(t"SELECT cf_work.source_condition({rules.where})"):
        return replace(rules, where=None), rules.where
    return rules, None


def validate_rules[Rules: ItemRules](
    db: Database, model: Model, rules: Rules, *, for_similar_items: bool = False
) -> Rules:
    """Return `rules`, or raise `OptionError` if one of them cannot be applied to `model` and the table `items`."""
    if rules.where:
        _validate_where(db, model, ItemRules(where=rules.where), for_similar_items)
    if rules.boost:
        _bind_rule_sql(db, Option("boost"), t"FROM {format_allowed_items(model, ItemRules(boost=rules.boost))}")
    if rules.new and model.built_at:
        require_capabilities(db, model, "text")
    if rules.max_per or rules.match:
        item_columns = [name.lower() for name, *_ in db.fetch_rows("DESCRIBE items")]
        for column in rules.max_per:
            _validate_column_exists(Option("max_per"), column, item_columns)
        for key, values in rules.match.items():
            column, operator = split_match_key(key)
            _validate_column_exists(Option("match"), column, item_columns)
            _validate_match_values(db, column, operator, values)
    if (rules.max_per or rules.category_penalty) and not db.has_rows("FROM items"):
        raise OptionError(
            t"{Option('max_per')} and {Option('category_penalty')} require item columns, but `items` is empty. "
            t"Run {Command('load', 'items', FILE)}."
        )
    return rules


def _validate_where(db: Database, model: Model, single_rule: ItemRules, for_similar_items: bool) -> None:
    """Bind `single_rule.where`, which is the only rule that is set."""
    _, pair_condition = split_source_condition(db, single_rule)
    query = t"FROM {format_allowed_items(model, single_rule)}"
    hint = t""
    if pair_condition and for_similar_items:
        query = t"""
            WITH validated_neighbors AS (FROM {model.schema}.ranked_neighbors('item'))
            FROM {model.schema}.filter_by_source('validated_neighbors', {pair_condition})
        """
    elif pair_condition:
        hint = t" (`source` exists only in {Command('similar')} and {Command('export', 'neighbors')})"
    _bind_rule_sql(db, Option("where"), query, hint)


def _bind_rule_sql(db: Database, option: Option, query: Statement, hint: MessageSource = "") -> None:
    """Bind `query`, which contains the SQL of `option` and of no other rule."""
    try:
        db.execute(t"{query:sql} LIMIT 0")
    except QueryError as error:
        raise OptionError(
            t"{option} must be valid SQL over the columns of `items`{hint}: {error}", code=ErrorCode.INVALID_RULE_SQL
        ) from error


def _validate_column_exists(option: Option, column: str, item_columns: list[str]) -> None:
    if column.lower() not in item_columns:
        raise OptionError(
            t"{option} refers to the column {column!r}, which `items` lacks.{suggest_name(column, item_columns)} "
            t"Its columns are {', '.join(item_columns)}."
        )


def _validate_match_values(db: Database, column: str, operator: str, values: str) -> None:
    """Raise `OptionError` if one of `values`, which are separated by |, is invalid for the type of `column`."""
    macro = t"match_values" if operator in ("=", "!=") else t"match_bound"
    try:
        db.execute(t"FROM cf_work.{macro}({column}, {values})")
    except QueryError as error:
        raise OptionError(t"{error}", code=ErrorCode.INVALID_VALUE) from error
