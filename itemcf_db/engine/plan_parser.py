"""Reads the formula of a query from DuckDB's logical plan of it.

The binder has already inlined the macros, filled in their defaults and resolved every name. What remains must be a
closed set of operators over known columns and numbers. Anything else raises `UnsupportedQueryError`.

Every number becomes a double. A DECIMAL is represented as in DuckDB, by its unscaled integer, so its arithmetic stays
exact: 3 * 0.1 is 0.3. The plan's keys are read without defaults, so that a renamed key is detected.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, join_sql, render_sql
from itemcf_db.engine.expression import (
    COUNT,
    ONE,
    OPERATORS,
    Column,
    Expression,
    Number,
    find_columns,
    make_call,
    make_sum,
    regroup_products,
    substitute_columns,
)

type PlanNode = dict[str, Any]
type Inputs = tuple[Expression, ...]  # The output expressions of the child operator.

ID = "id"  # The name of the column that identifies a row or a col.
FUNCTION_ALIASES = frozendict({"^": "pow", "**": "pow", "power": "pow", "ceiling": "ceil", "log": "log10", "@": "abs"})
SQL_FUNCTIONS = OPERATORS.keys() - {"negate", "square", "times", "<=", "not", "and", "or", "if"}
EXACT_TYPES = frozenset({"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL"})
MAX_EXACT_INTEGER = 2**53
MAX_DECIMAL_SCALE = 6  # With a larger scale, an unscaled row count can exceed MAX_EXACT_INTEGER.
COMPARISONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "COMPARE_LESSTHANOREQUALTO": lambda a, b: make_call("<=", a, b),
    "COMPARE_GREATERTHANOREQUALTO": lambda a, b: make_call("<=", b, a),
    "COMPARE_GREATERTHAN": lambda a, b: make_call("not", make_call("<=", a, b)),
    "COMPARE_LESSTHAN": lambda a, b: make_call("not", make_call("<=", b, a)),
    "COMPARE_EQUAL": lambda a, b: make_call("and", make_call("<=", a, b), make_call("<=", b, a)),
    "COMPARE_NOTEQUAL": lambda a, b: make_call("not", COMPARISONS["COMPARE_EQUAL"](a, b)),
}


class UnsupportedQueryError(Exception):
    """The query is valid SQL, but no kernel can run it. The message is a clause that gives the reason."""


@dataclass(frozen=True)
class Aggregation:
    """SELECT `outputs` FROM the join WHERE `where` GROUP BY row, col HAVING `having`."""

    outputs: tuple[Expression, ...]
    where: Expression = ONE
    having: Expression = ONE
    is_grouped: bool = False

    def find_columns(self) -> set[Column]:
        return find_columns(*self.outputs, self.where, self.having)

    def map_expressions(self, transform: Callable[[Expression], Expression]) -> Aggregation:
        outputs = tuple(map(transform, self.outputs))
        return Aggregation(outputs, transform(self.where), transform(self.having), self.is_grouped)

    def substitute_constants(self, constants: Mapping[Column, float]) -> Aggregation:
        def replace_column(column: Column) -> Expression:
            return Number(constants[column]) if column in constants else column

        return self.map_expressions(lambda expression: substitute_columns(expression, replace_column))


def parse_aggregation(db: Database, query: Statement, source: str, roles: Mapping[str, Expression]) -> Aggregation:
    """Parse `query`, which reads the relation `source`. `roles` maps each column of `source` to its expression."""
    null_columns = join_sql(", ", (t"NULL::{_choose_sql_type(role)} AS {name:id}" for name, role in roles.items()))
    bindable_query = render_sql(t"WITH {source:sql} AS (SELECT {null_columns}) SELECT * FROM ({query:sql})")
    plan = json.loads(db.fetch_value(t"SELECT json_serialize_plan({bindable_query:literal})"))
    try:
        return _parse_plan(plan, source, roles).map_expressions(regroup_products)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UnsupportedQueryError(f"this version of DuckDB plans it in an unknown form ({error!r})") from error


def _choose_sql_type(role: Expression) -> Sql:
    return Sql("VARCHAR" if isinstance(role, Column) and role.name == ID else "DOUBLE")


def _parse_plan(plan: PlanNode, source: str, roles: Mapping[str, Expression]) -> Aggregation:
    if plan["error"]:
        raise UnsupportedQueryError(plan["error_message"].splitlines()[0])
    root = plan["plans"][0]
    if root.get("ctename") != source:
        raise UnsupportedQueryError(f"it does not read {source}")
    projection = root["children"][1]
    aggregation = _parse_relation(projection, {root["table_index"]: Aggregation(tuple(roles.values()))})
    outputs = tuple(
        _shift_decimal_point(output, -_get_scale(_get_type(node)))
        for output, node in zip(aggregation.outputs, projection["expressions"], strict=True)
    )
    return replace(aggregation, outputs=outputs)


def _parse_relation(node: PlanNode, ctes: Mapping[int, Aggregation]) -> Aggregation:
    operator = node["type"].removeprefix("LOGICAL_")
    children = node["children"]
    if operator == "CTE_REF" and node["cte_index"] in ctes:
        return ctes[node["cte_index"]]
    if operator == "MATERIALIZED_CTE":
        return _parse_relation(children[1], {**ctes, node["table_index"]: _parse_relation(children[0], ctes)})
    is_plain_filter = operator == "FILTER" and not node["projection_map"]
    if not is_plain_filter and operator not in ("PROJECTION", "AGGREGATE_AND_GROUP_BY"):
        raise UnsupportedQueryError(f"it needs a {operator.lower().replace('_', ' ')} operator")

    child = _parse_relation(children[0], ctes)
    expressions = [_parse_expression(expression, child.outputs) for expression in node["expressions"]]
    if operator == "PROJECTION":
        return replace(child, outputs=tuple(expressions))
    if operator == "FILTER":
        if child.is_grouped:
            return replace(child, having=_make_conjunction(child.having, *expressions))
        return replace(child, where=_make_conjunction(child.where, *expressions))
    group_keys = [_parse_expression(group_key, child.outputs) for group_key in node["groups"]]
    if child.is_grouped or len(node["grouping_sets"]) > 1 or not _is_pair_grouping(group_keys):
        raise UnsupportedQueryError("it does not have exactly one GROUP BY, on the two ids of the pair")
    return replace(child, outputs=(*group_keys, *expressions), is_grouped=True)


def _is_pair_grouping(group_keys: list[Expression]) -> bool:
    has_both_ids = {Column("row", ID), Column("col", ID)} <= set(group_keys)
    return has_both_ids and all(column.side in ("row", "col", "fixed") for column in find_columns(*group_keys))


def _make_conjunction(*conditions: Expression) -> Expression:
    return _fold_operands("and", [condition for condition in conditions if condition != ONE] or [ONE])


def _fold_operands(operator: str, operands: list[Expression]) -> Expression:
    return reduce(partial(make_call, operator), operands)


def _parse_expression(node: PlanNode, inputs: Inputs) -> Expression:
    node_type = node["type"]
    if node_type == "BOUND_REF":
        return inputs[int(node["index"])]
    if node_type == "VALUE_CONSTANT":
        value = _read_number(node["value"])
        if isinstance(value, int) and abs(value) > MAX_EXACT_INTEGER:
            raise UnsupportedQueryError("it computes with more digits than a DOUBLE holds")
        return Number(float(value))
    if _get_type(node)["id"] == "FLOAT":
        raise UnsupportedQueryError("it computes with FLOAT; use DOUBLE")
    if node_type == "OPERATOR_CAST":
        return _parse_cast(node, inputs)
    if node_type == "CASE_EXPR":
        return _parse_case(node["case_checks"], node["else_expr"], inputs)
    if node_type in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL"):
        left_text, right_text = map(_read_text_constant, node["children"])
        if left_text is not None and right_text is not None:
            is_true = left_text == right_text if node_type == "COMPARE_EQUAL" else left_text != right_text
            return Number(float(is_true))
    return _parse_operator(node, inputs)


def _parse_operator(node: PlanNode, inputs: Inputs) -> Expression:
    """Parse a node whose children are all numeric operands."""
    node_type = node["type"]
    operands = [_parse_expression(child, inputs) for child in node["children"]]
    if any(column.name == ID for column in find_columns(*operands)):
        raise UnsupportedQueryError("it computes with an id")
    if node_type in COMPARISONS:
        return COMPARISONS[node_type](*operands)
    if node_type == "COMPARE_BETWEEN" and node["function_data"] == {"lower_inclusive": True, "upper_inclusive": True}:
        value, lower_bound, upper_bound = operands
        return make_call("and", make_call("<=", lower_bound, value), make_call("<=", value, upper_bound))
    if node_type == "BOUND_AGGREGATE":
        return _parse_aggregate(node, operands, inputs)
    if node_type in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
        return _fold_operands(node_type.removeprefix("CONJUNCTION_").lower(), operands)
    if node_type == "OPERATOR_NOT":
        return make_call("not", *operands)
    if node_type == "BOUND_FUNCTION":
        return _parse_function(node, operands)
    raise UnsupportedQueryError(f"it uses {node_type.lower().replace('_', ' ')}")


def _parse_function(node: PlanNode, operands: list[Expression]) -> Expression:
    name = node["qname"]["path"][-1]
    name = FUNCTION_ALIASES.get(name, name)
    if name not in SQL_FUNCTIONS:
        raise UnsupportedQueryError(f"it uses {name}")
    if len(operands) == 1 and name in ("+", "-"):
        return make_call("negate", *operands) if name == "-" else operands[0]
    if name == "*":
        _validate_scale(_get_type(node))
        return make_call("times", *operands)
    if name in ("floor", "ceil"):
        scale = _get_scale(_get_type(node["children"][0]))
        return make_call(name, _shift_decimal_point(operands[0], -scale))
    if name in ("least", "greatest"):
        return _fold_operands(name, operands)
    if name == "log10" and len(operands) == 2:
        base, value = operands
        return make_call("/", make_call(name, value), make_call(name, base))
    return make_call(name, *operands)


def _parse_aggregate(node: PlanNode, operands: list[Expression], inputs: Inputs) -> Expression:
    name = node["qname"]["path"][-1]
    if name not in ("sum", "avg", "mean", "count", "count_star") or node["aggregate_type"] != "NON_DISTINCT":
        raise UnsupportedQueryError(f"it aggregates with {name}, which is not a plain sum, avg or count")
    if name.startswith("count"):
        return make_sum(_parse_expression(node["filter"], inputs)) if node["filter"] else COUNT
    if node["filter"]:
        raise UnsupportedQueryError(f"{name} with FILTER can be NULL; use CASE WHEN ... THEN ... ELSE 0 END inside it")
    if name == "sum":
        return make_sum(operands[0])
    scale = _get_scale(_get_type(node["children"][0]))
    return make_call("/", make_sum(operands[0]), _shift_decimal_point(COUNT, scale))


def _parse_case(branches: list[PlanNode], else_node: PlanNode, inputs: Inputs) -> Expression:
    if not branches:
        return _parse_expression(else_node, inputs)
    branch, *later_branches = branches
    condition = _parse_expression(branch["when_expr"], inputs)
    if isinstance(condition, Number):  # An unreachable branch is not parsed, so it may contain anything.
        if condition.value:
            return _parse_expression(branch["then_expr"], inputs)
        return _parse_case(later_branches, else_node, inputs)
    then_value = _parse_expression(branch["then_expr"], inputs)
    return make_call("if", condition, then_value, _parse_case(later_branches, else_node, inputs))


def _parse_cast(node: PlanNode, inputs: Inputs) -> Expression:
    """Parse a lossless cast, which at most shifts the decimal point."""
    (child,) = node["children"]
    source_type = _get_type(child)
    target_type = _get_type(node)
    scale_change = _get_scale(target_type) - _get_scale(source_type)
    if source_type == target_type:
        return _parse_expression(child, inputs)
    if target_type["id"] == "DOUBLE":
        text = _read_text_constant(child)
        if text is not None:
            return Number(float(text))
        if child["type"] == "VALUE_CONSTANT":
            return Number(_read_number(child["value"]) / 10**-scale_change)
        if source_type["id"] != "VARCHAR":
            return _shift_decimal_point(_parse_expression(child, inputs), scale_change)
    is_exact = source_type["id"] in EXACT_TYPES | {"BOOLEAN"} and target_type["id"] in EXACT_TYPES
    if is_exact and scale_change >= 0 and not node["function_data"]["try_cast"]:
        _validate_scale(target_type)
        return _shift_decimal_point(_parse_expression(child, inputs), scale_change)
    raise UnsupportedQueryError(f"it casts {source_type['id']} to {target_type['id']}")


def _read_text_constant(node: PlanNode) -> str | None:
    if node["type"] == "OPERATOR_CAST" and node["return_type"]["id"] == "VARCHAR":
        return _read_text_constant(node["children"][0])
    value = node.get("value", {}).get("value")
    return value if isinstance(value, str) else None


def _read_number(constant: PlanNode) -> float:
    if constant["is_null"]:
        raise UnsupportedQueryError("it uses NULL")
    match constant["value"]:
        case {"upper": int(upper), "lower": int(lower)}:
            return (upper << 64) + lower
        case int(value) | float(value):
            return value
    raise UnsupportedQueryError("it uses a constant that is not a number")


def _get_type(node: PlanNode) -> PlanNode:
    if node["type"] == "VALUE_CONSTANT":
        return dict(node["value"]["type"])
    return {"id": "BOOLEAN"} if node["type"].startswith("CONJUNCTION") else dict(node["return_type"])


def _get_scale(sql_type: PlanNode) -> int:
    """Return the number of decimals of a DECIMAL, and 0 for any other type."""
    return int(sql_type["type_info"]["scale"]) if sql_type["id"] == "DECIMAL" else 0


def _validate_scale(sql_type: PlanNode) -> None:
    if _get_scale(sql_type) > MAX_DECIMAL_SCALE:
        raise UnsupportedQueryError(
            f"it computes with more than {MAX_DECIMAL_SCALE} exact decimals; cast one operand to DOUBLE"
        )


def _shift_decimal_point(value: Expression, digit_count: int) -> Expression:
    """Multiply `value` by 10 ** `digit_count`. A negative count divides, since negative powers of 10 are inexact."""
    if not digit_count:
        return value
    return make_call("times" if digit_count > 0 else "/", value, Number(10.0 ** abs(digit_count)))
