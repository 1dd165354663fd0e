"""Reshapes results for the table format. CSV and JSON always have the rows and columns of the API."""

from collections import Counter

from itemcf_db.output.plain_rows import Table

# The columns of `evaluate` that describe the run. They are printed as notes, not in the table of metrics.
RUN_DESCRIPTION_COLUMNS = frozenset(
    {"metric", "margin", "best_baseline", "gain", "gain_low", "gain_high", "verdict", "n", "settings", "split"}
    | {"run", "evaluated_at"}
)


def select_columns(table: Table, names: list[str]) -> Table:
    indices = [table.columns.index(name) for name in names]
    return Table(names, [tuple(row[index] for index in indices) for row in table.rows])


def drop_empty_columns(table: Table) -> Table:
    if not table.rows:
        return table
    names = [name for index, name in enumerate(table.columns) if any(row[index] is not None for row in table.rows)]
    return select_columns(table, names)


def transpose_table(table: Table) -> Table:
    """One row for each column. The values of the first column become the header."""
    header, *rows = zip(table.columns, *table.rows, strict=True)
    return Table(list(map(str, header)), rows)


def build_metrics_table(evaluation: Table) -> Table:
    """One row for each metric of `evaluation`, and one column for each model and baseline."""
    metrics = select_columns(evaluation, [name for name in evaluation.columns if name not in RUN_DESCRIPTION_COLUMNS])
    metric = evaluation.to_records()[0]["metric"]
    labels = {"for_known": f"{metric}, known users", "for_cold": f"{metric}, new users"}
    metrics = Table([labels.get(name, name) for name in metrics.columns], metrics.rows)
    return transpose_table(drop_empty_columns(metrics))


def build_signal_totals(explanation: Table) -> Table:
    """One row for each signal of `explanation` with its total contribution, largest first, and then the score.

    There are no rows if the item has no score.
    """
    totals: Counter[str] = Counter()
    for part in explanation.to_records():
        if part["contribution"] is not None:
            totals[part["signal"] or part["reason"]] += part["contribution"]
    rows = [*totals.most_common(), ("= score", totals.total())] if totals else []
    return Table(["signal", "total"], rows)


def build_info_table(info: Table) -> Table:
    """One row for each column of the single row of `info`."""
    rows = []
    for name, value in info.to_records()[0].items():
        rows.append((name, f"{value:,}" if isinstance(value, int) else value))
    return Table(["name", "value"], rows)
