"""Writing the tables in a model's schema."""

from string.templatelib import Template

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, render_sql


def qualify_table(model: Model, table: str) -> Sql:
    """Return the name of `table` with the schema of `model`."""
    return render_sql(t"{model.schema}.{table:sql}")


def store_macro_result(db: Database, model: Model, table: str, macro_call: Template, *, enabled: bool = True) -> None:
    """Replace `table` with the rows of `macro_call`, a table macro of `model`. Empty it if `enabled` is false."""
    if enabled:
        db.execute(t"CREATE OR REPLACE TABLE {qualify_table(model, table)} AS FROM {model.schema}.{macro_call}")
    else:
        db.execute(t"DELETE FROM {qualify_table(model, table)}")
