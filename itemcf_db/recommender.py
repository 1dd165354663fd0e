"""The Python API: one method for each command.

Modules that need NumPy, pandas or Numba are imported lazily, so that a command that prints one list starts quickly.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from datetime import timedelta
from typing import Any, Literal, Self, Unpack, cast, overload

lazy import pandas as pd

from itemcf_db.catalog import models
from itemcf_db.catalog.records import DEFAULT_MODEL, Model, parse_model_name
from itemcf_db.connections.manager import ConnectionManager
from itemcf_db.database.executor import Database
from itemcf_db.database.limits import reserve_memory
from itemcf_db.database.quoting import Statement, render_sql
from itemcf_db.errors import OptionError, StorageError, require_extra
from itemcf_db.messages import Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.commands import COMMAND_OPTIONS, CommandOptions, validate_option_names
from itemcf_db.options.evaluation import SearchOptions, SplitOptions
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.loading import LoadOptions
from itemcf_db.options.parsers import Id, make_choice_parser, make_int_parser, parse_ids
from itemcf_db.options.rules import ItemRules, ListRules, parse_list_length
from itemcf_db.progress import log
from itemcf_db.ranking import rows, sql_backend
from itemcf_db.ranking.page import parse_page
from itemcf_db.ranking.rows import Recommendation, select_page_columns
from itemcf_db.ranking.service import RecommendationService
from itemcf_db.ranking.validation import validate_rules
lazy from itemcf_db.catalog.item_history import record_catalog, track_catalog
lazy from itemcf_db.catalog.previous_builds import roll_back_model
lazy from itemcf_db.connections.user_sql import run_user_sql
lazy from itemcf_db.erasure.forget import forget_users
lazy from itemcf_db.evaluation import experiments
lazy from itemcf_db.evaluation.competitors import Competitor
lazy from itemcf_db.evaluation.evaluator import evaluate_models, resolve_compared_models, split_events
lazy from itemcf_db.evaluation.run_log import record_run
lazy from itemcf_db.evaluation.split_frames import SplitFrames
lazy from itemcf_db.evaluation.tuner import tune_model
lazy from itemcf_db.loading.deduplication import record_fingerprints
lazy from itemcf_db.loading.loader import load_sources, stage_sources
lazy from itemcf_db.loading.report import LoadReport
lazy from itemcf_db.options import keywords
lazy from itemcf_db.output.export import DEFAULT_LENGTHS, export_rows
lazy from itemcf_db.output.files import write_query
lazy from itemcf_db.output.frames import build_all_lists_frame, build_list_frame, cast_integer_ids
lazy from itemcf_db.output.report.page import write_report
lazy from itemcf_db.ranking.batch import BatchRecommender
lazy from itemcf_db.ranking.pair_scores import score_audience, score_pairs
lazy from itemcf_db.ranking.rating_prediction import store_predictions
lazy from itemcf_db.ranking.requested_users import list_integer_id_columns, load_requested_users
lazy from itemcf_db.server.app import run_server
lazy from itemcf_db.training.health_checks import build_and_check
lazy from itemcf_db.training.inheritance import resolve_settings
lazy from itemcf_db.training.report import BuildReport

type PathLike = str | os.PathLike[str]

# Indexes in memory that are smaller than this are not subtracted from DuckDB's memory limit.
MIN_RESERVED_INDEX_BYTES = 20_000_000


class Recommender[Frame = pd.DataFrame]:
    """A recommender on one DuckDB database. Methods return rows as pandas DataFrames."""

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        read_only: bool = False,
        snapshot: bool = False,
        create: bool = True,
        **options: Unpack[keywords.RunKeywords],
    ) -> None:
        """Open or create the database at `path`, or one in memory. With `create=False`, it must exist.

        With `snapshot`, read from a private copy that follows the file, holds no lock, and serves many threads at
        once. `threads`, `memory_limit`, `engine` and `scheduler` become the defaults of every call.
        """
        validate_option_names(options, CommandOptions((RunOptions,)))
        self._model_name = DEFAULT_MODEL
        self._run_defaults = {name: value for name, value in options.items() if name in ("engine", "scheduler")}
        self._connection = ConnectionManager(path, read_only, snapshot, RunOptions.from_options(options), create)
        self._service = RecommendationService(self._connection, self._run_defaults)
        self._open_arguments = {"read_only": read_only, "snapshot": snapshot, **options}
        self._pickle_key = os.urandom(16)

    def __copy__(self) -> Self:
        """A copy shares the connection. Without this method, `copy` would reopen the file through `__reduce__`."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __reduce__(self) -> tuple[Any, ...]:
        """A reader is pickled as its path and options, so that a worker process opens the file for itself."""
        if not self._connection.read_only:
            raise StorageError(
                "A recommender that can write cannot be sent to another process. "
                "Open it with read_only=True or snapshot=True."
            )
        arguments = (type(self), self._pickle_key, self._connection.path, self._open_arguments, self._model_name)
        return _unpickle_reader, arguments

    def close(self) -> None:
        """Close the database, for all of its models."""
        self._connection.close()
        self._service.drop_indexes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def model(self, name: str) -> Self:
        """A recommender on the same connection, whose methods use the model `name`."""
        recommender = copy(self)
        recommender._model_name = parse_option("model", parse_model_name, name)
        return recommender

    def models(self, *, drop: str | None = None, rollback: str | None = None) -> Frame:
        """One row for each model: `name`, `settings`, `built_at`, `build_id` and `previous_build_id`.

        First, the model `drop` is removed, or the model `rollback` returns to its previous build.
        """
        if drop is not None and rollback is not None:
            raise OptionError(t"Give either {Option('drop')} or {Option('rollback')}, not both.")
        with self._begin_call("models", {}, writes=drop is not None or rollback is not None) as (db, _):
            for keyword, name, change_model in (
                ("drop", drop, models.drop_model),
                ("rollback", rollback, roll_back_model),
            ):
                if name is not None:
                    with db.transaction():
                        model = models.require_model(db, parse_option(keyword, parse_model_name, name))
                        change_model(db, model)
                    self._service.drop_indexes(model.name)
            return self._fetch_result(db, "FROM cf_work.model_list()")

    def load(
        self,
        kind: Literal["ratings", "clicks", "items", "impressions"],
        source: Any,
        **options: Unpack[keywords.LoadKeywords],
    ) -> LoadReport:
        """Append a file, a glob, a frame, a sparse matrix, a relation, a `Query` or a list of those.

        With `table` or `query`, the source is a SQLite file or a postgresql:// address.
        """
        with self._begin_call("load", options, writes=True) as (db, _):
            parse_kind = make_choice_parser("ratings", "clicks", "items", "impressions")
            parse_option(Option("kind", flag="KIND"), parse_kind, kind)
            with track_catalog(db, enabled=kind == "items"):
                return load_sources(db, kind, source, LoadOptions.from_options(options))

    def load_ratings(self, source: Any, **options: Unpack[keywords.LoadKeywords]) -> LoadReport:
        """Load rows of user, item, rating and, optionally, time."""
        return self.load("ratings", source, **options)

    def load_clicks(self, source: Any, **options: Unpack[keywords.LoadKeywords]) -> LoadReport:
        """Load rows of user, item and, optionally, time, event, weight, basket and revenue."""
        return self.load("clicks", source, **options)

    def load_items(self, source: Any, **options: Unpack[keywords.LoadKeywords]) -> LoadReport:
        """Load titles, categories and any further columns of the items."""
        return self.load("items", source, **options)

    def load_impressions(self, source: Any, **options: Unpack[keywords.LoadKeywords]) -> LoadReport:
        """Load what was shown: rows of user, item, time and, optionally, experiment and variant."""
        return self.load("impressions", source, **options)

    def build(
        self, *, strict: bool = False, check: bool | None = None, **options: Unpack[keywords.BuildKeywords]
    ) -> BuildReport:
        """Build a model: by default, a fitted score. Options change its stored settings; `similarity` resets them.

        If the new model has collapsed, raise CheckError and keep the old one. `check=True` also does so if the new
        events fail a health check, and `check=False` only warns.
        """
        self._service.drop_indexes(self._model_name)
        with self._begin_call("build", options, writes=True) as (db, run):
            record_catalog(db)
            settings = resolve_settings(db, self._model_name, options)
            return build_and_check(db, settings, run, self._model_name, strict=strict, check=check)

    def top_items(
        self,
        user: Id | None = None,
        n: int = 10,
        *,
        items: Id | Iterable[Id] | None = None,
        why: bool = False,
        **options: Unpack[keywords.RecommendKeywords],
    ) -> list[Recommendation]:
        """The rows of `recommend` as named tuples. The first call builds the index; later ones take microseconds."""
        return self._service.recommend(self._model_name, user, items, n, why, options, build_immediately=True)  # type: ignore[arg-type, return-value]

    def recommend(
        self,
        user: Id | None = None,
        items: Id | Iterable[Id] | None = None,
        n: int = 10,
        *,
        why: bool = False,
        **options: Unpack[keywords.RecommendKeywords],
    ) -> Frame:
        """The top `n` for a user, for a session or cart of `items` (oldest first), for both, or for a new user."""
        recommendations = self._service.recommend(self._model_name, user, items, n, why, dict(options)) or []
        return self._convert_list(rows.select_columns(recommendations, rows.get_list_columns(why)))

    def recommend_page(
        self,
        user: Id | None,
        rows: Sequence[Mapping[str, Any]],
        *,
        exclude: Id | Iterable[Id] | None = None,
        why: bool = False,
        **options: Unpack[keywords.RecommendPageKeywords],
    ) -> Frame:
        """One list for each of `rows`, numbered in the column `row`, with no item twice and none of `exclude`.

        A row may have `model`, `items`, `n` and any list rule. With `anonymous`, it ignores the user's history.
        """
        validate_option_names(options, COMMAND_OPTIONS["recommend_page"])
        page = parse_page(user, rows, exclude, why)
        lists = page.compute_lists(self._service, self._model_name, options) or []
        first_model = self.model(page.rows[0].model_name or self._model_name)  # It sets the id type of an empty page.
        return first_model._convert_list(select_page_columns(lists, page.why))

    def similar(
        self, item: Id | None = None, user: Id | None = None, n: int = 10, **options: Unpack[keywords.SimilarKeywords]
    ) -> Frame:
        """The `n` items most similar to `item`, or the `n` users most similar to `user`."""
        neighbors = self._service.find_similar(self._model_name, item, user, n, dict(options)) or []
        return self._convert_list(rows.select_columns(neighbors, rows.get_neighbor_columns(user is not None)))

    def recommend_all(
        self, n: int = 10, *, users: Any = None, why: bool = False, **options: Unpack[keywords.ExportKeywords]
    ) -> pd.DataFrame:
        """The top `n` of every user, or of `users`: a list of ids, a file or a frame."""
        with self._begin_call("export", options) as (db, run):
            batch_recommender = self._create_batch_recommender(db, parse_list_length(n), why, options, run)
            users_table = load_requested_users(db, batch_recommender.model, users)
            return build_all_lists_frame(batch_recommender, users_table)

    @overload
    def score(self, pairs: Any, *, signals: bool = False, **options: Unpack[keywords.ScoreKeywords]) -> Frame: ...

    @overload
    def score(
        self,
        pairs: Any,
        *,
        signals: bool = False,
        out: PathLike,
        escape_ids: bool = False,
        **options: Unpack[keywords.ScoreKeywords],
    ) -> int: ...

    def score(
        self,
        pairs: Any,
        *,
        signals: bool = False,
        out: PathLike | None = None,
        escape_ids: bool = False,
        **options: Unpack[keywords.ScoreKeywords],
    ) -> Frame | int:
        """The ranking score of each of `pairs`: a file, a frame or a list of (user, item).

        `signals` adds a column for each term of the score. With `out`, write the rows to that file, and return their
        count.
        """
        with self._begin_call("score", options) as (db, run):
            model = models.require_model(db, self._model_name)

            def compute_scores(_temporary_directory: object = None) -> rows.OutputQuery:
                return score_pairs(db, model, pairs, bool(signals), run, self._service.get_model_index)

            if out is None:
                return self._fetch_result(db, *compute_scores())
            return write_query(db, compute_scores, out, pairs, escape_ids)

    def audience(
        self, item: Id | None, n: int = 200, *, repeats: int = 0, **options: Unpack[keywords.AudienceKeywords]
    ) -> Frame:
        """The `n` users most likely to interact with `item`. Up to `repeats` of them may have had it before."""
        with self._begin_call("audience", options) as (db, run):
            model = models.require_model(db, self._model_name)
            audience = score_audience(db, model, item, n, repeats, run, self._service.get_model_index)
            return self._fetch_result(db, audience.sql, audience.integer_columns)

    def explain(self, user: Id | None, item: Id | None, **options: Unpack[keywords.ExplainKeywords]) -> Frame:
        """The contributions that add up to the score of `item` for `user`, or the reason why it has no score."""
        with self._begin_call("explain", options) as (db, _):
            model = models.require_model(db, self._model_name)
            query = sql_backend.build_explain_query(db, model, user, item, ListRules.from_options(options))
            return self._fetch_result(db, query, list_integer_id_columns(db, model))

    def predict(
        self,
        user: Id | None = None,
        item: Id | None = None,
        *,
        pairs: Any = None,
        **options: Unpack[keywords.PredictKeywords],
    ) -> Frame:
        """A predicted rating for one `user` and `item`, or for each row of `pairs`, a file or a frame."""
        with self._begin_call("predict", options) as (db, run):
            model = models.require_model(db, self._model_name)
            if pairs is None:
                query = sql_backend.build_predict_query(db, model, user, item)
                return self._fetch_result(db, query, list_integer_id_columns(db, model))
            if user is not None or item is not None:
                raise OptionError(t"Give either {Option('user')} and {Option('item')}, or {Option('pairs')}.")
            staged_pairs = stage_sources(db, "pairs", pairs, LoadOptions()).table
            predictions = store_predictions(db, model, staged_pairs, run)
            return self._fetch_result(db, t"FROM {predictions}", list_integer_id_columns(db, model))

    def export(
        self,
        what: Literal["recommendations", "neighbors", "submission"],
        path: PathLike,
        n: int | None = None,
        *,
        table: str | None = None,
        users: Any = None,
        why: bool = False,
        escape_ids: bool = False,
        **options: Unpack[keywords.ExportKeywords],
    ) -> int:
        """Write `recommendations`, `neighbors` or a `submission` to `path`, and return the number of rows.

        With `table`, `path` is a SQLite file or a postgresql:// address. The path "-" is CSV on standard output.
        """
        with self._begin_call("export", options) as (db, run):
            parse_option(Option("what", flag="WHAT"), make_choice_parser(*DEFAULT_LENGTHS), what)
            list_length = DEFAULT_LENGTHS[what] if n is None else parse_list_length(n)
            batch_recommender = self._create_batch_recommender(
                db, list_length, why, options, run, for_similar_items=what == "neighbors"
            )
            return export_rows(batch_recommender, what, path, table, users, escape_ids)

    def evaluate(
        self,
        n: int = 10,
        *,
        competitors: Mapping[str, Competitor] | None = None,
        **options: Unpack[keywords.EvaluateKeywords],
    ) -> Frame:
        """Test a model against the baselines. A list for `similarity` or `k` compares several. No model is changed.

        Each of `competitors` is a `function(train, user_ids, n)` that returns a frame of `user_id, rank, item_id`.
        """
        with self._begin_call("evaluate", options) as (db, run):
            compared_models = resolve_compared_models(db, self._model_name, dict(options))
            rules = _parse_evaluation_rules(db, options)
            split_options = SplitOptions.from_options(options)
            list_length = parse_list_length(n)
            competitors = {} if competitors is None else competitors
            results = evaluate_models(db, compared_models, split_options, list_length, rules, run, competitors)
            return self._fetch_result(db, record_run(db, "evaluations", results, not self._connection.read_only))

    def split_events(self, *, fold: int | None = None, **options: Unpack[keywords.EvaluateKeywords]) -> SplitFrames:
        """The `(train, test)` DataFrames that `evaluate` uses with `options`. Of several folds, give `fold` from 1."""
        with self._begin_call("evaluate", options) as (db, run):
            fold_number = None if fold is None else parse_option("fold", make_int_parser(1), fold)
            compared_models = resolve_compared_models(db, self._model_name, dict(options))
            rules = _parse_evaluation_rules(db, options)
            return split_events(db, compared_models, SplitOptions.from_options(options), rules, run, fold_number)

    def tune(self, n: int = 10, *, check: bool | None = None, **options: Unpack[keywords.TuneKeywords]) -> Frame:
        """Search settings on a validation split, build the best, and return the trials, best first.

        Model options that you give stay fixed. `check` is as in `build`.
        """
        with self._begin_call("tune", options, writes=True) as (db, run):
            split_options = SplitOptions.from_options(options)
            search_options = SearchOptions.from_options(options)
            list_length = parse_list_length(n)
            rules = _parse_evaluation_rules(db, options)
            best_settings, trials = tune_model(
                db, self._model_name, options, split_options, search_options, list_length, rules, run
            )
            trials_query = record_run(db, "tuning_trials", trials, True)
            build_report = build_and_check(db, best_settings, run, self._model_name, check=check)
            for line in build_report.lines()[1:]:  # The first line repeats the settings of the best trial.
                log.info("%s", line)
            return self._fetch_result(db, t"{trials_query:sql} ORDER BY score DESC, trial")

    def assign_variant(self, user_id: Id, experiment: str, variants: Iterable[str]) -> str:
        """The stable pseudorandom variant of a user. Repeat a name in `variants` to give it a larger share."""
        with self._begin_call("assign_variant", {}) as (db, _):
            return experiments.assign_variant(db, user_id, experiment, variants)

    def experiment(
        self,
        name: str,
        *,
        control: str | None = None,
        variants: Iterable[str] | None = None,
        attribution_window: str | timedelta | None = None,
        **options: Unpack[keywords.ExperimentKeywords],
    ) -> Frame:
        """One row for each variant: its click rate and revenue per user, and their lifts over `control`.

        `variants` is the list that was given to `assign_variant`. The observed split is checked against it.
        """
        with self._begin_call("experiment", options) as (db, _):
            results = experiments.store_results(db, name, control, variants, attribution_window)
            for problem in experiments.list_problems(db.fetch_records(t"FROM {results}")):
                log.warning("%s", problem)
            return self._fetch_result(db, t"FROM {results}")

    def sql(
        self,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        write: bool = False,
        **options: Unpack[keywords.SqlKeywords],
    ) -> Frame:
        """Run your own SQL. It may change the database only with `write`.

        `params` is a list for `?` or `$1`, or a dict for `$name`. A DataFrame among them can follow FROM or JOIN.
        """
        with self._begin_call("sql", options, writes=write) as (db, _), track_catalog(db, enabled=write):
            if write:  # The query may delete the rows from which a loaded file's fingerprint is computed.
                record_fingerprints(db)
            return run_user_sql(db, query, params, write, lambda statements: self._fetch_result(db, statements))

    def info(self) -> Frame:
        """One row: counts, the settings, the time of the last build, and the number of events since."""
        with self._begin_call("info", {}) as (db, _):
            if self._model_name == DEFAULT_MODEL:
                model = models.read_model(db, self._model_name)
            else:
                model = models.require_model(db, self._model_name)
            settings = str(model.settings) if model else None
            schema = (model or Model()).schema
            return self._fetch_result(
                db, t"SELECT *, {settings}::VARCHAR AS settings FROM {schema}.database_info({self._model_name})"
            )

    def forget(self, user: Id | Iterable[Id], **options: Unpack[keywords.ForgetKeywords]) -> int:
        """Erase a user, or a list of users, from every table and model. Return the number of deleted rows."""
        self._service.drop_indexes()
        with self._begin_call("forget", options, writes=True) as (db, run):
            return forget_users(db, parse_option("user", parse_ids, user), run)

    def report(self, path: PathLike, **options: Unpack[keywords.ReportKeywords]) -> None:
        """Write one self-contained HTML page on the data and the model. Requires the extra `report`."""
        with require_extra("report"):
            write_page = write_report  # The first use of a lazy import performs it.
        with self._begin_call("report", options) as (db, run):
            write_page(db, models.require_model(db, self._model_name), path, run)

    def serve(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        where: str | None = None,
        boost: Mapping[str, float] | None = None,
    ) -> None:
        """Serve the JSON API until the process is stopped. Requires `snapshot=True`, and the extra `serve`."""
        with require_extra("serve"):
            start_server = run_server  # The first use of a lazy import performs it.
        if not self._connection.snapshot:
            raise OptionError("serve must not hold the file's lock. Open the recommender with snapshot=True.")
        operator_rules = ItemRules.select_options({"where": where, "boost": boost})
        start_server(self._connection, self._service, self._model_name, host, port, operator_rules)

    def _fetch_result(self, db: Database, query: Statement, integer_id_columns: Sequence[str] = ()) -> Frame:
        """The rows of `query` in this recommender's result type."""
        return cast(Frame, cast_integer_ids(db.fetch_frame(render_sql(query)), integer_id_columns))

    def _convert_list(self, columns: Mapping[str, Sequence[Any]]) -> Frame:
        """The `columns` of one list in this recommender's result type."""
        id_column = next(name for name in columns if name.endswith("_id"))
        if columns[id_column]:
            has_integer_ids = any(isinstance(value, int) for value in columns[id_column])
        else:  # An empty list must have the same column types as any other.
            with self._begin_call("info", {}) as (db, _):
                has_integer_ids = id_column in list_integer_id_columns(db, models.require_model(db, self._model_name))
        return cast(Frame, build_list_frame(columns, has_integer_ids))

    def _create_batch_recommender(
        self,
        db: Database,
        list_length: int,
        why: bool,
        options: Mapping[str, Any],
        run: RunOptions,
        *,
        for_similar_items: bool = False,
    ) -> BatchRecommender:
        model = models.require_model(db, self._model_name)
        rules = validate_rules(db, model, ListRules.from_options(options), for_similar_items=for_similar_items)
        return BatchRecommender(db, model, list_length, rules, run, self._service.get_model_index, bool(why))

    @contextmanager
    def _begin_call(
        self, command: str, options: Mapping[str, Any], *, writes: bool = False
    ) -> Iterator[tuple[Database, RunOptions]]:
        """Validate the names of the `options` of `command`, and yield the database and the run options."""
        validate_option_names(options, COMMAND_OPTIONS[command])
        run = RunOptions.from_options(self._run_defaults | RunOptions.select_options(options))
        with ExitStack() as stack:
            db = stack.enter_context(self._connection.use_database(run, writes=writes))
            index_bytes = self._service.index_bytes
            if index_bytes > MIN_RESERVED_INDEX_BYTES and not run.memory_limit:
                stack.enter_context(reserve_memory(db, index_bytes, "The index in memory"))
            yield db, run


# A pool pickles a reader again for each task, so each process keeps one open, with its index.
_unpickled_readers: dict[bytes, Recommender[Any]] = {}


def _unpickle_reader(
    recommender_type: type[Recommender[Any]], key: bytes, path: PathLike, arguments: dict[str, Any], model_name: str
) -> Recommender[Any]:
    reader = _unpickled_readers.get(key)
    if reader is None or reader._connection.is_closed:
        reader = recommender_type(path, **arguments)
        _unpickled_readers[key] = reader
    return reader.model(model_name)


def _parse_evaluation_rules(db: Database, options: Mapping[str, Any]) -> ListRules:
    models.require_events(db)
    return validate_rules(db, Model(), ListRules.from_options(options))
