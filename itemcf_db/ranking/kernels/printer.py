"""Prints a `ListFormula` as the source fragments that the list kernel and the pair kernel share."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

from itemcf_db.engine.codegen import ExpressionPrinter, fill_template, format_constant_loads
from itemcf_db.engine.expression import (
    OPERATORS,
    Column,
    Sum,
    find_columns,
    find_sides,
    find_sums,
    make_product,
    split_factors,
)
from itemcf_db.ranking.kernels.formula import COMPUTED_COLUMNS, IN_SESSION, STEP_ID, TIME_BUCKET, ListFormula

TEMPLATE_DIRECTORY = Path(__file__).parent


class FormulaPrinter(ExpressionPrinter):
    """In its output, `entry` indexes the history, `edge` the edges, and `position` the sums and item features."""

    operator_sources = frozendict(OPERATORS, ln="fast_log({0})")

    def __init__(self, formula: ListFormula, layout: ListFormula) -> None:
        super().__init__()
        self._formula = formula
        self._history_features = layout.list_features("left")
        self._item_features = layout.list_features("col")
        # A table's sums are adjacent, so that one vector addition updates all of them.
        self._sums = sorted(dict.fromkeys(find_sums(formula.score, formula.has_score)), key=_get_table)
        self.accumulator_count = max(len(self._sums), 1)

    def list_item_feature_rows(self) -> list[int]:
        """Return the rows of the item features that the formula reads."""
        return [self._item_features.index(name) for name in self._formula.list_features("col")]

    def format_sum(self, total: Sum) -> str:
        return f"sums[position * ACCUMULATOR_COUNT + uint64({self._sums.index(total)})]"

    def format_column(self, column: Column) -> str:
        if column.side == "right":
            return "float64(edges.data[edge])"
        if column.name in COMPUTED_COLUMNS:
            return COMPUTED_COLUMNS[column.name]
        if column.side == "left":
            return f"history.features[{self._history_features.index(column.name)}, entry]"
        return f"item_features[{self._item_features.index(column.name)}, position]"

    def format_edge_row(self, table: str) -> str:
        """Print the row of `edges` that holds the edges of `entry` in the table whose index is the source `table`."""
        node = "history.nodes[entry]"
        if self._formula.time_table is not None:
            time_bucket = self.format_column(TIME_BUCKET)
            node = f"int64({time_bucket}) if {table} == {self._formula.time_table} else int64({node})"
        return f"uint64({table}) * node_count + uint64({node})"

    def format_edge_loop(self, table: int, body: str) -> str:
        """Print a loop that runs `body` for each `edge` of `entry` in `table`, with the edge's target as `item`."""
        return (
            f"edge_row = {self.format_edge_row(str(table))}\n"
            "for edge in range(uint64(edges.indptr[edge_row]), uint64(edges.indptr[edge_row + ONE])):\n"
            "    item = uint64(edges.indices[edge])\n"
        ) + textwrap.indent(body, "    ")

    def fill_kernel_template(self, file_name: str, fragments: Mapping[str, str]) -> str:
        """Fill the template `file_name`. Each fragment `x` also gets a fragment `load_x_constants`."""
        fragments = {**fragments, "edge_row": self.format_edge_row("table")}
        loads = {f"load_{name}_constants": format_constant_loads(source) for name, source in fragments.items()}
        return fill_template(TEMPLATE_DIRECTORY / file_name, fragments | loads)

    def format_accumulation_functions(self) -> str:
        """Print accumulate.template."""
        formula = self._formula
        has_values = all(column.name in self._history_features for column in find_columns(formula.history_value))
        tables = sorted(set(map(_get_table, self._sums)))
        fragments = {
            "accumulator_count": str(self.accumulator_count),
            "table_count": str(max(formula.table_count, 1)),
            "used_tables": " ".join(f"uint64({table})," for table in tables or [0]),
            "history_value": self.format_expression(formula.history_value) if has_values else "0.0",
            "step_id": self.format_column(STEP_ID) if STEP_ID.name in self._history_features else "np.nan",
            "in_session": self.format_column(IN_SESSION) if IN_SESSION.name in self._history_features else "0.0",
            "accumulate": "\n".join(map(self._format_accumulation, tables)),
        }
        return self.fill_kernel_template("accumulate.template", fragments)

    def _format_accumulation(self, table: int) -> str:
        """Print the loop that adds one entry's edges in `table` to the sums. Loop-invariant factors are hoisted."""
        accumulators = [index for index, total in enumerate(self._sums) if _get_table(total) == table]
        hoisted_lines = []
        terms = []
        for accumulator in accumulators:
            factors = split_factors(self._sums[accumulator].term)
            edge_factors = [factor for factor in factors if "right" in find_sides(factor)]
            entry_factor = make_product([factor for factor in factors if factor not in edge_factors])
            hoisted_lines.append(f"entry_factor_{accumulator} = {self.format_expression(entry_factor)}\n")
            terms.append(" * ".join([f"entry_factor_{accumulator}", *map(self.format_expression, edge_factors)]))
        body = (
            "if is_requested is None or is_requested[item]:\n"
            f"    add_vector(sums, item * ACCUMULATOR_COUNT + uint64({accumulators[0]}), ({', '.join(terms)},))"
        )
        has_nonzero_factor = " or ".join(f"entry_factor_{accumulator} != 0" for accumulator in accumulators)
        edge_loop = textwrap.indent(self.format_edge_loop(table, body), "    ")
        return f"{''.join(hoisted_lines)}if {has_nonzero_factor}:\n{edge_loop}"


def _get_table(total: Sum) -> int:
    """Return the index of the edge table that `total` sums over."""
    return next((int(column.name) for column in find_columns(total) if column.side == "right"), 0)
