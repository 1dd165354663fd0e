"""The relation `neighbor_paths` for both engines: a signal's neighbor table, joined with itself on the middle item."""

from string.templatelib import Template

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.engine.expression import Column
from itemcf_db.engine.plan_parser import ID, Aggregation
from itemcf_db.training.similarity.co_ratings import fetch_tie_order, translate_pairs_query
lazy from itemcf_db.engine.join_job import JoinEntries, SelfJoin

COLUMN_ROLES = {
    "item_id": Column("row", ID),
    "neighbor_id": Column("col", ID),
    "first_similarity": Column("left", "similarity"),
    "second_similarity": Column("right", "similarity"),
}
BYTES_PER_EDGE = 40


class NeighborPaths:
    """The join source of a measure that reads the paths in the stored table `table_name`. See `CoRatings`."""

    def __init__(self, db: Database, table_name: str) -> None:
        self._db = db
        self._table_name = table_name

    def translate_measure(self, supported_pairs: Template) -> Aggregation:
        return translate_pairs_query(self._db, supported_pairs, "neighbor_paths", COLUMN_ROLES)

    def format_bindings(self, model: Model) -> list[Template]:
        return [t"neighbor_paths AS NOT MATERIALIZED (FROM {model.schema}.two_edge_paths({self._table_name}))"]

    def estimate_row_count(self, model: Model) -> float:
        degrees = t"SELECT count(*) AS degree {self._format_edges(model)} GROUP BY query_key"
        return float(self._db.fetch_value(t"SELECT coalesce(sum(degree * degree), 0) FROM ({degrees})"))

    def estimate_bytes(self, model: Model) -> int:
        return int(self._db.fetch_value(t"SELECT count(*) {self._format_edges(model)}")) * BYTES_PER_EDGE

    def fetch_join(self, aggregation: Aggregation, model: Model) -> SelfJoin:
        item_count = model.stats.item_count
        sources, targets, similarities = self._db.fetch_arrays(
            t"SELECT query_key, neighbor_key, similarity {self._format_edges(model)}",
            item_count * (model.settings.k or 0),
        ).values()
        return SelfJoin(
            row_count=item_count,
            key_count=item_count,
            tie_order=fetch_tie_order(self._db, model),
            entries=JoinEntries(members=sources, keys=targets),
            right_entries=JoinEntries(members=targets, keys=sources),
            values={column: similarities for column in aggregation.find_columns() if column.name == "similarity"},
        )

    def _format_edges(self, model: Model) -> Template:
        return t"FROM {model.schema}.signal_neighbors WHERE measure = {self._table_name}"
