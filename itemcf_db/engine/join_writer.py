"""Writes the source of the join kernel, hoisting each subexpression out of as many loops as possible.

A subexpression that depends on only one side of the join is evaluated once, by NumPy, and read from an array.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from itemcf_db.engine.band import Band
from itemcf_db.engine.codegen import ExpressionPrinter, fill_template, format_constant_loads
from itemcf_db.engine.expression import (
    COUNT,
    ONE,
    ZERO,
    Call,
    Column,
    Expression,
    Number,
    Side,
    Sum,
    find_columns,
    find_sides,
    find_sums,
    make_product,
    replace_sums,
    split_factors,
    transpose_expression,
)
from itemcf_db.engine.plan_parser import Aggregation

TEMPLATE_PATH = Path(__file__).with_name("kernel.template")
LEFT_SIDES = frozenset({"row", "key", "left"})
RIGHT_SIDES = frozenset({"col", "key", "right"})
MAX_LEVEL_COUNT = 128  # A column with more distinct values cannot index a lookup table.
LEVEL_CODE_PREFIX = "level code of "  # Such a column holds the index of another column's value among its levels.


class JoinKernelWriter(ExpressionPrinter):
    """Generates `source`, which expects the values of `constants`, `hoisted` and `lookup_expressions` as arrays.

    If `is_symmetric`, the kernel sums each unordered pair once, and scores it in both directions.
    """

    def __init__(
        self, aggregation: Aggregation, is_symmetric: bool, has_few_levels: Callable[[Column], bool], band: Band | None
    ) -> None:
        super().__init__()
        self.hoisted: defaultdict[Side, list[Expression]] = defaultdict(list)
        self.lookup_expressions: list[Expression] = []
        self._has_few_levels = has_few_levels
        self._band = band
        self._left_entry_sources: list[str] = []
        self._reads_packed_arrays = False

        forward = aggregation
        backward = aggregation.map_expressions(transpose_expression) if is_symmetric else None
        sums = find_sums(*forward.outputs, forward.having)
        if backward:
            sums += find_sums(*backward.outputs, backward.having)
        # The first accumulator marks a row's nonzero columns, so it is normally a count.
        self._omits_count = not is_symmetric and _can_omit_count(aggregation, sums)
        self._sums = sums[:1] if self._omits_count else list(dict.fromkeys([COUNT, *sums]))
        self.is_count_only = self._sums == [COUNT]
        self.accumulator_count = 1 << (len(self._sums) - 1).bit_length()  # A vector's length is a power of two.
        self.source = self._write_source(forward, backward)

    def _write_source(self, forward: Aggregation, backward: Aggregation | None) -> str:
        fragments = {
            "accumulator_count": str(self.accumulator_count),
            "is_symmetric": str(backward is not None),
            "clears_sums_while_packing": str(self._omits_count),
            "accumulate": self._write_accumulation(),
            "where": "True" if forward.where == ONE else f"{self.format_expression(forward.where)} != 0",
            "score": self._write_score(forward),
            "payload": self.format_expression(forward.outputs[1]),
            "backward_score": self._write_score(backward) if backward else "float32(0)",
            "backward_payload": self.format_expression(backward.outputs[1]) if backward else "0",
        }
        # Printing the fragments above collected the values that these statements load.
        fragments |= {
            "load_row_values": self._repeat_for_side("row", "row_{0} = row_values[{0}, row]"),
            "load_left_values": "\n".join(
                f"left_{index} = {source}" for index, source in enumerate(self._left_entry_sources)
            ),
            "prefetch_right_values": self._repeat_for_side(
                "right", "prefetch(right_values, uint64({0} * right_values.shape[1]) + upcoming_right)"
            ),
            "pack_col_values": self._repeat_for_side("col", "packed_col_values[{0}, position] = col_values[{0}, col]"),
        }
        return fill_template(TEMPLATE_PATH, fragments | {"load_constants": format_constant_loads(*fragments.values())})

    def _repeat_for_side(self, side: Side, statement: str) -> str:
        """Format `statement` with the index of each hoisted expression of `side`."""
        return "\n".join(statement.format(index) for index in range(len(self.hoisted[side])))

    def _write_accumulation(self) -> str:
        if self.is_count_only:
            return "sums[col] += 1"
        terms = ["1.0" if total == COUNT else self.format_expression(total.term) for total in self._sums]
        if self.accumulator_count == 1:
            return f"sums[col] += {terms[0]}"
        padding = ["0.0"] * (self.accumulator_count - len(terms))
        return f"add_vector(sums, col * ACCUMULATOR_COUNT, ({', '.join(terms + padding)}))"

    def _write_score(self, aggregation: Aggregation) -> str:
        """Print the score of the packed column at `position`. It is 0 for an empty group, or if HAVING fails."""
        self._reads_packed_arrays = True
        condition = "(packed_sums[position * ACCUMULATOR_COUNT] != 0)"
        if aggregation.having != ONE:
            condition += f" & ({self.format_expression(aggregation.having)} != 0)"
        score = self.format_expression(aggregation.outputs[0])
        self._reads_packed_arrays = False
        return f"float32(select_value({condition}, {score}, 0.0))"

    def format_sum(self, total: Sum) -> str:
        offset = f"ACCUMULATOR_COUNT + uint64({self._sums.index(total)})"
        if self._reads_packed_arrays:
            return f"float64(packed_sums[position * {offset}])"
        return f"float64(sums[col * {offset}])"

    def format_column(self, column: Column) -> str:
        source = self._hoist_expression(column)
        assert source, f"the constant column {column} was not substituted"
        return source

    def format_call(self, call: Call) -> str:
        source = None if find_sums(call) else self._hoist_expression(call)
        if source:
            return source
        if call.operator == "*":
            return self._format_product(call)
        return super().format_call(call)

    def _format_product(self, product: Call) -> str:
        """Group the factors of `product` by join side, so that each side's partial product is hoisted whole."""
        groups: dict[str | int, list[Expression]] = {}
        for factor in split_factors(product):
            groups.setdefault(_get_join_side(factor) or len(groups), []).append(factor)
        return "(" + " * ".join(self.format_expression(make_product(group)) for group in groups.values()) + ")"

    def _hoist_expression(self, expression: Column | Call) -> str | None:
        """Return the source that reads the precomputed `expression`, or None if it needs the innermost loop."""
        sides = find_sides(expression)
        if sides == {"row"}:
            return f"row_{self._register_hoisted('row', expression)}"
        if sides == {"col"}:
            index = self._register_hoisted("col", expression)
            return f"packed_col_values[{index}, position]" if self._reads_packed_arrays else f"col_values[{index}, col]"
        if sides <= LEFT_SIDES:
            return self._register_left_entry_source(self._format_left_side(expression))
        if sides <= RIGHT_SIDES:
            return f"float64(right_values[{self._register_hoisted('right', expression)}, right])"
        return self._format_table_lookup(expression)

    def _format_left_side(self, expression: Column | Call) -> str:
        if find_sides(expression) == {"key"}:
            return f"key_values[{self._register_hoisted('key', expression)}, key]"
        if isinstance(expression, Column):
            return f"float64(left_values[{self._register_hoisted('left', expression)}, left])"
        return super().format_call(expression)

    def _format_table_lookup(self, expression: Expression) -> str | None:
        """Read a function of one left and one right column from a table, if both columns have few distinct values."""
        columns = sorted(find_columns(expression), key=lambda column: column.side)
        is_separable = all(len(find_sides(factor)) < 2 for factor in split_factors(expression))
        if is_separable or [column.side for column in columns] != ["left", "right"]:
            return None
        if self._band and is_offset_lookup(self._band, expression):
            return self._format_offset_lookup(self._band, expression)
        if not all(map(self._has_few_levels, columns)):
            return None
        table_index = _find_or_append(self.lookup_expressions, expression)
        left_index, right_index = (
            self._register_hoisted(column.side, Column(column.side, LEVEL_CODE_PREFIX + column.name))
            for column in columns
        )
        left_level = self._register_left_entry_source(f"uint64(np.int32(left_values[{left_index}, left]))")
        return f"lookup_tables[{table_index}, {left_level}, uint64(np.int32(right_values[{right_index}, right]))]"

    def _format_offset_lookup(self, band: Band, expression: Expression) -> str:
        """Read a function of the offset between two positions from the first row of a table."""
        table_index = _find_or_append(self.lookup_expressions, expression)
        reach = self.format_expression(Number(band.reach))
        band_start = self._register_left_entry_source(f"{self._format_left_side(band.left)} - {reach}")
        right_position = f"right_values[{self._register_hoisted('right', band.right)}, right]"
        return f"lookup_tables[{table_index}, 0, uint64(np.int32({right_position} - {band_start}))]"

    def _register_hoisted(self, side: Side, expression: Expression) -> int:
        """Return the row of `expression` in the value array of `side`."""
        return _find_or_append(self.hoisted[side], expression)

    def _register_left_entry_source(self, source: str) -> str:
        """Evaluate `source` once for each left entry, and return the name of its variable."""
        return f"left_{_find_or_append(self._left_entry_sources, source)}"


def is_offset_lookup(band: Band, expression: Expression) -> bool:
    """Whether the lookup table of `expression` is indexed by the offset within `band`, instead of by two levels."""
    return 2 * band.reach < MAX_LEVEL_COUNT and band.is_function_of_offset(expression)


def _can_omit_count(aggregation: Aggregation, sums: list[Sum]) -> bool:
    """A single sum can mark the nonzero columns itself if a zero fails HAVING and the payload does not read it."""
    fails_at_zero = replace_sums(aggregation.having, ZERO) == ZERO
    return len(set(sums)) == 1 and fails_at_zero and isinstance(aggregation.outputs[1], Number)


def _get_join_side(expression: Expression) -> str | None:
    """Return "left" or "right" if that side of the join alone determines `expression`."""
    if find_sums(expression):
        return None
    sides = find_sides(expression)
    if sides <= LEFT_SIDES:
        return "left"
    return "right" if sides <= RIGHT_SIDES else None


def _find_or_append[T](values: list[T], value: T) -> int:
    if value not in values:
        values.append(value)
    return values.index(value)
