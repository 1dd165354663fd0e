"""Storing what the signals of a model need: their weights, the items' strengths and their neighbor tables."""

from collections.abc import Iterable
from string.templatelib import Template

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.errors import OptionError
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import TEXT
from itemcf_db.training import text_neighbors
from itemcf_db.training.fit.signals import (
    MACRO_TABLES,
    SIGNAL_KIND,
    Signal,
    WeightSets,
    find_table_measure,
    list_neighbor_tables,
)
from itemcf_db.training.model_tables import qualify_table
from itemcf_db.training.similarity.co_ratings import CoRatings
from itemcf_db.training.similarity.neighbor_paths import NeighborPaths
from itemcf_db.training.similarity.neighbors import NeighborBuilder


def store_fitted_signals(db: Database, model: Model, weights: WeightSets, run: RunOptions) -> None:
    """Fill the signal tables of the final model. Without `weights`, they are left empty."""
    clear_tables(db, model, "signal_weights", "item_signals", "signal_neighbors")
    if signals := weights.list_signals():
        store_weights(db, model, weights)
        store_item_signals(db, model, signals, t"FROM {model.schema}.item_age_histogram()")
        store_neighbor_tables(db, model, list_neighbor_tables(signals), run)


def clear_tables(db: Database, model: Model, *names: str) -> None:
    for name in names:
        table = qualify_table(model, name)
        db.execute(t"CREATE OR REPLACE TABLE {table} AS FROM {table} LIMIT 0")


def store_weights(db: Database, model: Model, weights: WeightSets) -> None:
    rows = []
    for signal in weights.list_signals():
        returning, session, new_user = (weight_set.get(signal, 0.0) for weight_set in weights)
        rows.append(
            t"({signal.name}, {returning}, {signal.neighbor_table}, {signal.description}, {session}, {new_user})"
        )
    table = qualify_table(model, "signal_weights")
    db.execute(t"DELETE FROM {table}; INSERT INTO {table} VALUES {join_sql(', ', rows)}")


def store_item_signals(db: Database, model: Model, signals: Iterable[Signal], likes_query: Template) -> None:
    """Store the strengths of the item signals among `signals`. `likes_query` has rows of `item_age_histogram`."""
    strength_queries = [
        t"SELECT {signal.name} AS signal, item_id::VARCHAR AS item_id, strength::DOUBLE AS strength "
        t"FROM {signal.format_call('cf_likes')}"
        for signal in signals
        if not signal.is_history_signal
    ]
    table = qualify_table(model, "item_signals")
    db.execute(t"""
        CREATE OR REPLACE TABLE {table} AS
        WITH cf_likes AS MATERIALIZED (
            SELECT item_id, age, users, buyers, steps_back, {model.schema}.trend_half_life()::DOUBLE AS half_life
            FROM ({likes_query}) JOIN {model.schema}.item_keys USING (item_key)
        ), cf_strengths AS ({join_sql(" UNION ALL ", strength_queries)})
        FROM {model.schema}.item_shares('cf_strengths') ORDER BY item_key
    """)
    if model.settings.signals:  # Only a custom signal can break the contract.
        _reject_rows(db, t"{table} GROUP BY signal, item_key HAVING count(*) > 1", "several rows for an item")
        _reject_rows(db, t"{table} WHERE NOT share BETWEEN 0 AND 1", "a strength that is not a finite number >= 0")


def validate_amounts(db: Database, model: Model, histories_table: Sql) -> None:
    """Run the history signals on `histories_table`, if any may be custom, and reject an invalid amount."""
    if not model.settings.signals:
        return
    amounts = t"""
        WITH cf_liked_history AS (FROM {model.schema}.positive_history({histories_table:literal}))
        FROM {model.schema}.history_signals('cf_liked_history')
    """
    _reject_rows(db, t"({amounts}) WHERE NOT amount BETWEEN 0 AND 1e30", "an amount that is not a finite number >= 0")


def _reject_rows(db: Database, invalid_rows: Template, violation: str) -> None:
    """Raise an error if `invalid_rows`, the text after FROM in a query with the column `signal`, has a row."""
    if signal_name := db.fetch_value(t"SELECT signal FROM {invalid_rows} LIMIT 1"):
        raise OptionError(f"{signal_name}{SIGNAL_KIND.suffix} returns {violation}. {SIGNAL_KIND.contract}")


def store_neighbor_tables(db: Database, model: Model, table_names: list[str], run: RunOptions) -> None:
    """Add the rows of `table_names` to `signal_neighbors`."""
    measures = [find_table_measure(db, name) for name in table_names if name not in (*MACRO_TABLES, TEXT)]
    path_tables = {measure.path_table for measure in measures if measure.path_table}
    intermediate_tables = sorted(path_tables - set(table_names))
    measures += [find_table_measure(db, name) for name in intermediate_tables]

    co_ratings = CoRatings(db)
    builders = []
    for measure in sorted(measures, key=lambda measure: bool(measure.path_table)):  # Paths need their table first.
        source = NeighborPaths(db, measure.path_table) if measure.path_table else co_ratings
        builders.append(NeighborBuilder(db, model, measure, run, for_signal=True, source=source))
    for builder in builders:
        builder.store_neighbors(model)

    table = qualify_table(model, "signal_neighbors")
    if intermediate_tables:
        db.execute(t"CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE measure NOT IN {intermediate_tables}")
    for name in table_names:
        if name in MACRO_TABLES:
            db.execute(t"INSERT INTO {table} SELECT {name}, * FROM {model.schema}.{name + '_edges':id}() ORDER BY ALL")
        elif name == TEXT:
            text_neighbors.store_text_neighbors(db, model, run)
