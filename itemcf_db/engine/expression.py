"""Numeric expressions over a join of two relations, left(row, key) and right(key, col)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

# What a column's value depends on: nothing (`fixed`), one index, or an entry of the left or the right relation.
type Side = Literal["fixed", "row", "col", "key", "left", "right"]
TRANSPOSED_SIDES: frozendict[Side, Side] = frozendict({"row": "col", "col": "row", "left": "right", "right": "left"})


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Column:
    side: Side
    name: str


@dataclass(frozen=True)
class Call:
    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Sum:
    term: Expression


type Expression = Number | Column | Call | Sum

ZERO = Number(0.0)
ONE = Number(1.0)
COUNT = Sum(ONE)

# Every operator that a kernel can contain, as source that both NumPy and Numba run.
# Comparisons follow SQL, where NaN equals itself and is greater than any number.
OPERATORS = {
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "({0} * {1})",
    "times": "({0} * {1})",  # A product whose factors are never regrouped, and so round as they do in SQL.
    "/": "({0} / {1})",
    "negate": "(-{0})",
    "square": "np.square({0})",
    "pow": "np.power({0}, {1})",
    "abs": "np.abs({0})",
    "sign": "select_value(np.isnan({0}), 0.0, np.sign({0}))",
    "sqrt": "np.sqrt({0})",
    "exp": "np.exp({0})",
    "ln": "np.log({0})",
    "log2": "np.log2({0})",
    "log10": "np.log10({0})",
    "floor": "np.floor({0})",
    "ceil": "np.ceil({0})",
    "tanh": "np.tanh({0})",
    "least": "np.fmin({0}, {1})",
    "greatest": "np.maximum({0}, {1})",
    "<=": "(1.0 * (({0} <= {1}) | np.isnan({1})))",
    "not": "(1.0 * ({0} == 0))",
    "and": "(1.0 * (({0} != 0) & ({1} != 0)))",
    "or": "(1.0 * (({0} != 0) | ({1} != 0)))",
    "if": "select_value({0} != 0, {1}, {2})",
}
COMMUTATIVE_OPERATORS = {"+", "*", "times", "least", "greatest", "and", "or"}
STEP_FUNCTIONS = {"<=", "floor", "ceil", "sign"}


def make_call(operator: str, *operands: Expression) -> Expression:
    """Apply `operator`, folding constants and sorting operands, so that equivalent expressions compare equal."""
    if all(isinstance(operand, Number) for operand in operands):
        return Number(float(evaluate_expression(Call(operator, operands), _reject_column)))
    first = operands[0]
    match operator:
        case "if" if isinstance(first, Number):
            return operands[1] if first.value else operands[2]
        case "if" if operands[1] == operands[2]:
            return operands[1]
        case "or" if isinstance(first, Number) and first.value:
            return ONE
        case "<=" if isinstance(first, Number) and first.value <= 1 and operands[1] == COUNT:
            return ONE
        case "and" if ZERO in operands:
            return ZERO
        case "pow" if operands[1] == Number(2):
            return make_call("square", first)
        case "*":
            return make_product([factor for operand in operands for factor in split_factors(operand)])
        case "+" | "-" if operands[1] == ZERO:
            return first
        case "+" if first == ZERO:
            return operands[1]
        case "abs" | "square" if isinstance(first, Call) and first.operator == "-":
            return Call(operator, (Call("-", _sort_operands(first.operands)),))
    return Call(operator, _sort_operands(operands) if operator in COMMUTATIVE_OPERATORS else operands)


def split_factors(expression: Expression) -> list[Expression]:
    if isinstance(expression, Call) and expression.operator == "*":
        return [factor for operand in expression.operands for factor in split_factors(operand)]
    return [expression]


def make_product(factors: list[Expression]) -> Expression:
    """Multiply `factors` in canonical order, with all numbers folded into one."""
    constant = Number(float(np.prod([factor.value for factor in factors if isinstance(factor, Number)])))
    operands: list[Expression] = [factor for factor in factors if not isinstance(factor, Number)]
    if constant != ONE or not operands:
        operands.append(constant)
    result, *remaining_factors = _sort_operands(tuple(operands))
    for factor in remaining_factors:
        result = Call("*", (result, factor))
    return result


def regroup_products(expression: Expression, keep_order: bool = False) -> Expression:
    """Allow factors to be reassociated for speed, except where a rounding difference could change a step function."""
    match expression:
        case Sum(term):  # A sum's last digits depend on the order of its rows anyway.
            return make_sum(regroup_products(term))
        case Call(operator, operands):
            keep_operand_order = keep_order or operator in STEP_FUNCTIONS
            new_operands = [regroup_products(operand, keep_operand_order) for operand in operands]
            if operator == "times" and not (keep_order and any(map(_is_product, new_operands))):
                operator = "*"
            return make_call(operator, *new_operands)
    return expression


def _is_product(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.operator in ("*", "times")


def make_sum(term: Expression) -> Expression:
    """Return the sum of `term` over a group. The sum of a constant becomes a multiple of COUNT."""
    return make_call("*", term, COUNT) if isinstance(term, Number) else Sum(term)


def _sort_operands(operands: tuple[Expression, ...]) -> tuple[Expression, ...]:
    # Shape precedes value, so that other parameter values generate the same source and reuse its compiled kernel.
    return tuple(sorted(operands, key=lambda operand: (_describe_shape(operand), repr(operand))))


def _describe_shape(expression: Expression) -> str:
    """Describe `expression` without the values of its numbers."""
    return " ".join(map(_describe_node, iterate_nodes(expression)))


def _describe_node(node: Expression) -> str:
    match node:
        case Call(operator):
            return operator
        case Column():
            return repr(node)
    return type(node).__name__


def iterate_nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for operand in expression.operands:
            yield from iterate_nodes(operand)
    elif isinstance(expression, Sum):
        yield from iterate_nodes(expression.term)


def find_columns(*expressions: Expression) -> set[Column]:
    return {node for expression in expressions for node in iterate_nodes(expression) if isinstance(node, Column)}


def find_sides(expression: Expression) -> set[Side]:
    return {column.side for column in find_columns(expression)}


def find_sums(*expressions: Expression) -> list[Sum]:
    """Return the sums in `expressions`, in order of appearance and with duplicates."""
    return [node for expression in expressions for node in iterate_nodes(expression) if isinstance(node, Sum)]


def substitute_columns(expression: Expression, replace_column: Callable[[Column], Expression]) -> Expression:
    match expression:
        case Column():
            return replace_column(expression)
        case Call(operator, operands):
            return make_call(operator, *(substitute_columns(operand, replace_column) for operand in operands))
        case Sum(term):
            return make_sum(substitute_columns(term, replace_column))
    return expression


def replace_sums(expression: Expression, replacement: Expression) -> Expression:
    if isinstance(expression, Call):
        return make_call(expression.operator, *(replace_sums(operand, replacement) for operand in expression.operands))
    return replacement if isinstance(expression, Sum) else expression


def transpose_expression(expression: Expression) -> Expression:
    """Return `expression` with rows and columns exchanged."""
    return substitute_columns(
        expression, lambda column: Column(TRANSPOSED_SIDES.get(column.side, column.side), column.name)
    )


def evaluate_expression(expression: Expression, read_column: Callable[[Column], Any]) -> Any:
    """Evaluate `expression`, which must contain no sum, over the arrays that `read_column` returns."""
    match expression:
        case Number(value):
            return np.float64(value)
        case Column():
            return np.asarray(read_column(expression), np.float64)
        case Call(operator, operands):
            return _apply_operator(operator, *(evaluate_expression(operand, read_column) for operand in operands))
    raise TypeError("a Sum cannot be evaluated outside its group")


def _reject_column(column: Column) -> None:
    raise TypeError(f"{column} is not a constant")


_NUMPY_FUNCTIONS = {
    operator: eval(f"lambda *x: {source.format('x[0]', 'x[1]', 'x[2]')}", {"np": np, "select_value": np.where})
    for operator, source in OPERATORS.items()
}


def _apply_operator(operator: str, *values: Any) -> Any:
    with np.errstate(all="ignore"):  # SQL also returns infinity and NaN silently.
        return _NUMPY_FUNCTIONS[operator](*values)
