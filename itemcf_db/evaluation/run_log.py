"""Records the result rows of a run in the table `evaluations` or `tuning_trials`."""

from datetime import UTC, datetime
from typing import Any

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql, render_sql

TIMESTAMP_COLUMNS = frozendict(evaluations="evaluated_at", tuning_trials="tuned_at")
# The result omits these columns if no row has them, so that a client can tell that the metric does not apply.
OPTIONAL_COLUMNS = frozendict(evaluations=("rmse", "mae", "new_precision"), tuning_trials=())


def record_run(db: Database, table: str, rows: list[dict[str, Any]], store: bool) -> Sql:
    """Add the next run number and a timestamp to `rows`, and return a query of them with the columns of `table`.

    With `store`, also append them to `table`.
    """
    run_columns = {
        "run": db.fetch_value(t"SELECT coalesce(max(run), 0) + 1 FROM {table:id}"),
        TIMESTAMP_COLUMNS[table]: datetime.now(UTC).replace(tzinfo=None),
    }
    rows = [row | run_columns for row in rows]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    values = join_sql(", ", (_format_values(row, columns) for row in rows))
    run_rows = db.create_temp_table("run_rows", t"FROM {table:id} LIMIT 0")
    db.execute(t"INSERT INTO {run_rows} ({_format_columns(columns)}) VALUES {values}")
    if store:
        db.execute(t"INSERT INTO {table:id} FROM {run_rows}")

    absent_columns = [column for column in OPTIONAL_COLUMNS[table] if column not in columns]
    exclude_clause = t"EXCLUDE ({_format_columns(absent_columns)})" if absent_columns else t""
    return render_sql(t"SELECT * {exclude_clause} FROM {run_rows}")


def _format_columns(columns: list[str]) -> Sql:
    return join_sql(", ", (t"{column:id}" for column in columns))


def _format_values(row: dict[str, Any], columns: list[str]) -> Sql:
    literals = join_sql(", ", (t"{row.get(column):literal}" for column in columns))
    return render_sql(t"({literals})")
