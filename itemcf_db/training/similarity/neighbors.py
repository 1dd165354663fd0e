"""Computing the similarity of every pair, and storing each item's top K neighbors, on either engine."""

from collections.abc import Iterable
from string.templatelib import Template
from typing import NamedTuple

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import require_memory, reserve_memory, should_compile
from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.engine.executors import create_executor
from itemcf_db.engine.expression import ZERO
from itemcf_db.engine.plan_parser import Aggregation, UnsupportedQueryError
from itemcf_db.errors import ItemCFError, OptionError
from itemcf_db.messages import Message, Option
from itemcf_db.options.execution import RunOptions
from itemcf_db.progress import log
from itemcf_db.training.model_tables import qualify_table
from itemcf_db.training.similarity import co_ratings
from itemcf_db.training.similarity.co_ratings import CoRatings
from itemcf_db.training.similarity.measures import MEASURE_KIND, Measure, Solver, get_built_in_macros
from itemcf_db.training.similarity.neighbor_block import NeighborBlock, merge_blocks
from itemcf_db.training.similarity.neighbor_paths import NeighborPaths
lazy from itemcf_db.engine.top_pairs import TopPairs
lazy from itemcf_db.training.similarity import ease, refit

INSERT_BATCH_ROWS = 2_000_000  # An INSERT for each small block would cost more than computing the block.
MAX_BUFFERED_PAIRS = 10 * INSERT_BATCH_ROWS
BYTES_PER_BUFFERED_PAIR = 32
BYTES_PER_STORED_PAIR = 16
BATCH_TABLE = Sql("cf_neighbor_batch")  # The name under which SQL reads a NeighborBlock.


class NeighborResult(NamedTuple):
    engine: str
    neighbor_count: int
    non_finite_count: int


class _NonFinitePairs(NamedTuple):
    """The pairs that were dropped because their similarity is NULL, NaN or infinite."""

    pair_count: int = 0
    example_ids: tuple[str, ...] = ()


class _TopKPlan(NamedTuple):
    k: int
    min_similarity: float
    joined_row_count: float  # An estimate of the rows of `co_ratings`.
    max_kept_count: float  # An upper bound on the stored pairs.


class NeighborBuilder:
    """Fills the table `top_neighbors` or, with `for_signal`, the rows of `measure` in `signal_neighbors`.

    `source` is the join that the measure groups. By default, it is a new `CoRatings`.
    """

    def __init__(
        self,
        db: Database,
        model: Model,
        measure: Measure,
        run: RunOptions,
        *,
        for_signal: bool = False,
        source: CoRatings | NeighborPaths | None = None,
    ) -> None:
        self._source = source or CoRatings(db)
        self._db = db
        self._measure = measure
        self._run = run
        self._schema = model.schema
        self._for_signal = for_signal
        self._table = qualify_table(model, "signal_neighbors" if for_signal else "top_neighbors")
        self._row_filter = t"measure = {measure.name}" if for_signal else t"true"
        self._smoothing_constant = measure.parse_smoothing_constant()
        requested_params = {} if for_signal else model.settings.params
        self._params = measure.parameters | requested_params

        supported_pairs = t"""
            WITH cf_measured AS (FROM {measure.format_call(requested_params)})
            FROM {model.schema}.supported_pairs('cf_measured')
        """
        self._pairs_query = t"WITH {join_sql(', ', self._source.format_bindings(model))} FROM ({supported_pairs})"

        self._aggregation: Aggregation | None = None  # None if the engine cannot compile the measure.
        self._unsupported_reason = ""
        try:
            self._aggregation = self._source.translate_measure(supported_pairs)
        except UnsupportedQueryError as error:
            self._unsupported_reason = str(error)

    @property
    def reads_biases(self) -> bool:
        return bool(self._aggregation and any(column.name == "bias" for column in self._aggregation.find_columns()))

    def store_neighbors(self, model: Model, *, strict: bool = False) -> NeighborResult:
        """Replace the stored neighbors. With `strict`, a similarity that is not finite is an error."""
        plan = self._plan_top_k(model)
        self._delete_stored_rows()
        aggregation_to_compile = self._select_kernel_aggregation(plan)

        engine = "compiled"
        non_finite = _NonFinitePairs()
        if self._measure.solver is Solver.MATRIX_INVERSE:
            self._store_by_matrix_inverse(model, plan)
        elif aggregation_to_compile:
            non_finite = self._store_by_kernel(aggregation_to_compile, model, plan)
        else:
            engine = "sql"
            non_finite = self._store_by_sql(plan)
        if self._measure.solver is Solver.COORDINATE_DESCENT:
            self._refit_stored_weights(model)

        if strict and non_finite.pair_count:
            item_id, neighbor_id = non_finite.example_ids
            raise ItemCFError(
                t"{self._measure.name} is not finite for {non_finite.pair_count:,} pairs, such as {item_id!r} and "
                t"{neighbor_id!r}. It may divide by zero. Without {Option('strict')}, such pairs are dropped."
            )
        neighbor_count = self._db.fetch_value(t"SELECT count(*) FROM {self._table} WHERE {self._row_filter}")
        return NeighborResult(engine, neighbor_count, non_finite.pair_count)

    def _plan_top_k(self, model: Model) -> _TopKPlan:
        settings = model.settings
        member_count = model.stats.item_count if settings.by == "item" else model.stats.user_count
        joined_row_count = self._source.estimate_row_count(model)
        keeps_all_pairs = settings.neighborhood == "rated"
        k = member_count if keeps_all_pairs else min(settings.k or 0, self._measure.max_table_k, member_count)
        max_kept_count = min(joined_row_count, member_count * k)
        if keeps_all_pairs:
            require_memory(
                self._db,
                max_kept_count * BYTES_PER_STORED_PAIR,
                Message(t"{Option('neighborhood', 'rated')} keeps every pair, and"),
                Message(t", or use {Option('neighborhood', 'target')}"),
            )
        min_similarity = self._db.fetch_value(t"SELECT greatest(cf_work.min_evidence(), {settings.min_similarity})")
        return _TopKPlan(k, min_similarity, joined_row_count, max_kept_count)

    def _select_kernel_aggregation(self, plan: _TopKPlan) -> Aggregation | None:
        """Return the aggregation to compile, or None if the pairs should be computed in SQL."""
        if not should_compile(self._run, plan.joined_row_count):
            return None
        if not self._aggregation:
            log.warning("%s runs on the slower sql engine, because %s.", self._measure.name, self._unsupported_reason)
            return None
        selects_no_pairs = self._aggregation.where == ZERO
        return None if selects_no_pairs else self._aggregation

    def _store_by_sql(self, plan: _TopKPlan) -> _NonFinitePairs:
        pairs_table = self._db.create_temp_table("measured_pairs", self._pairs_query)
        if self._measure.name not in get_built_in_macros():
            self._validate_unique_pairs(pairs_table)
        ((non_finite_count, example_ids),) = self._db.fetch_rows(t"""
            SELECT count(*), min([query_id, neighbor_id]) FROM {pairs_table}
            WHERE NOT coalesce(isfinite(try_cast(similarity AS FLOAT)), false)
        """)
        self._db.execute(t"""
            INSERT INTO {self._table}
            WITH cf_top_k AS (FROM {self._schema}.top_k({pairs_table:literal}, {plan.k}, {plan.min_similarity}))
            {self._format_normalization("cf_top_k")} ORDER BY query_key
        """)
        self._db.drop_temp_tables(pairs_table)
        return _NonFinitePairs(non_finite_count, tuple(example_ids or ()))

    def _validate_unique_pairs(self, pairs_table: Sql) -> None:
        duplicates = self._db.fetch_rows(
            t"SELECT query_id, neighbor_id FROM {pairs_table} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
        )
        if duplicates:
            raise OptionError(
                f"{self._measure.macro} has several rows for the pair {duplicates[0]}. {MEASURE_KIND.contract}"
            )

    def _store_by_kernel(self, aggregation: Aggregation, model: Model, plan: _TopKPlan) -> _NonFinitePairs:
        db = self._db
        output_bytes = min(plan.max_kept_count, MAX_BUFFERED_PAIRS) * BYTES_PER_BUFFERED_PAIR
        required_bytes = self._source.estimate_bytes(model) + output_bytes
        remedy = Message(
            t", or train on fewer events with {Option('train_window')}{co_ratings.suggest_plain_model(model)}"
        )
        with reserve_memory(db, required_bytes, "The build", remedy):
            top_pairs = TopPairs(
                aggregation,
                self._source.fetch_join(aggregation, model),
                create_executor(db, self._run),
                plan.k,
                plan.min_similarity,
            )
            self._insert_blocks((NeighborBlock(*block) for block in top_pairs), t"{BATCH_TABLE}", t"")
        pair_count, *example_keys = top_pairs.non_finite
        if not pair_count:
            return _NonFinitePairs()
        example_ids = [
            db.fetch_value(t"SELECT member_id FROM {self._schema}.members() WHERE member_key = {key}")
            for key in example_keys
        ]
        return _NonFinitePairs(pair_count, tuple(example_ids))

    def _store_by_matrix_inverse(self, model: Model, plan: _TopKPlan) -> None:
        assert isinstance(self._source, CoRatings)
        executor = create_executor(self._db, self._run)
        blocks = ease.compute_weights(
            self._db, self._source, self._aggregation, model, executor, self._params, plan.k, plan.min_similarity
        )
        self._insert_regression_weights(blocks)

    def _refit_stored_weights(self, model: Model) -> None:
        stored_neighbors = t"FROM {self._table} WHERE {self._row_filter}"
        executor = create_executor(self._db, self._run)
        block = refit.compute_weights(self._db, model, stored_neighbors, self._params, executor)
        self._delete_stored_rows()
        self._insert_regression_weights([block])

    def _insert_regression_weights(self, blocks: Iterable[NeighborBlock]) -> None:
        source_power = self._params["source_power"]
        target_power = self._params["target_power"]
        weights = t"{self._schema}.scale_weights({BATCH_TABLE:literal}, {source_power}, {target_power})"
        if self._for_signal:
            weights = t"(WITH cf_scaled AS (FROM {weights}) FROM {self._schema}.top_positive_weights('cf_scaled'))"
        self._insert_blocks(blocks, weights, t"ORDER BY query_key")

    def _insert_blocks(self, blocks: Iterable[NeighborBlock], relation: Template, order_by: Template) -> None:
        """Register each batch of `blocks` as BATCH_TABLE, and insert `relation`, which reads that table."""
        for batch in merge_blocks(blocks, INSERT_BATCH_ROWS):
            with self._db.register_table(BATCH_TABLE, batch._asdict()):
                self._db.execute(t"""
                    INSERT INTO {self._table} WITH cf_top_k AS NOT MATERIALIZED (FROM {relation})
                    {self._format_normalization("cf_top_k")} {order_by}
                """)

    def _format_normalization(self, cte_name: str) -> Template:
        """Return a SELECT of the normalized rows of `cte_name`, with the columns of the output table."""
        columns = t"{self._measure.name}, *" if self._for_signal else t"*"
        arguments = t"{cte_name:literal}, smoothing := {self._smoothing_constant}"
        return t"SELECT {columns} FROM {self._schema}.normalize_similarities({arguments})"

    def _delete_stored_rows(self) -> None:
        table = self._table
        if self._db.has_rows(t"FROM {table} WHERE {self._row_filter}"):
            self._db.execute(t"CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE NOT ({self._row_filter})")
