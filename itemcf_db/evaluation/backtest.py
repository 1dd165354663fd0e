"""Builds and scores models on one fold. Each step returns the input of the next:

    model = backtest.build(settings)
    lists = backtest.store_lists(model)
    user_metrics = backtest.store_user_metrics(lists)
    metrics = backtest.compute_list_metrics(lists, user_metrics)

A step replaces the model or table that its previous call returned.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from itemcf_db.catalog import models
from itemcf_db.catalog.records import UNBUILT_SETTINGS, Model
from itemcf_db.database.quoting import Sql, Statement, join_sql
from itemcf_db.errors import OptionError
from itemcf_db.evaluation import splits
from itemcf_db.evaluation.holdout import store_holdout
from itemcf_db.evaluation.scratch import Scratch, create_temp_view
from itemcf_db.evaluation.splits import Fold
from itemcf_db.messages import Option
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import ModelSettings
from itemcf_db.options.rules import ListRules
from itemcf_db.ranking.batch import BatchRecommender
from itemcf_db.ranking.rating_prediction import store_predictions
from itemcf_db.ranking.requested_users import store_requested_users
from itemcf_db.ranking.validation import format_allowed_items
from itemcf_db.training.build import build_model

type Metrics = dict[str, float | None]


@dataclass(frozen=True)
class BacktestOptions:
    """The options that all the folds and models of a run share."""

    split: SplitOptions
    list_length: int
    rules: ListRules
    run: RunOptions
    # The ground truth and the baselines use its `rating_scale`, and the event signs that its `event_weight` overrides.
    shared_settings: ModelSettings = UNBUILT_SETTINGS
    # If set, lists are computed only for a sample of the tested users, instead of for all users.
    max_users: int | None = None

    @property
    def allow_repeats(self) -> bool:
        return bool(self.rules.repeats)


class BuiltModel(NamedTuple):
    """A model that was built on the training set of a fold."""

    model: Model
    requested_settings: ModelSettings
    resolved_settings: ModelSettings  # With the measure's defaults filled in.


class Lists(NamedTuple):
    """The recommendation lists of one model or baseline."""

    table: Sql  # One row per user and rank.
    requested_users: Sql  # The `user_id` and `user_key` of the users for whom lists were requested.
    model: Model


class _RatingScale(NamedTuple):
    bounds: tuple[float, float] | None  # None if there are no ratings, or if the bounds are equal.
    midpoint: float


class _EventTable(NamedTuple):
    name: str
    value_columns: Sql
    time_column: str
    row_filter: Sql  # Selects this table's rows from a relation with the columns of `cf_work.events()`.


_EVENT_TABLES = (
    _EventTable("ratings", Sql("rating"), "rated_at", Sql("rating IS NOT NULL")),
    _EventTable("clicks", Sql("event, weight, basket_id"), "clicked_at", Sql("weight IS NOT NULL")),
)


class Backtest:
    """One fold in a scratch database. The constructor stores its training set and its ground truth."""

    def __init__(self, scratch: Scratch, fold: Fold, options: BacktestOptions) -> None:
        self.db = scratch.db
        self._scratch = scratch
        self.fold = fold
        self.options = options
        self._current_model: BuiltModel | None = None
        self._rating_scale = self._infer_rating_scale()
        self.popular_settings = self._create_popular_settings()

        self._insert_events(fold.training_events, fold.keeps_load_order)
        self.anonymous_clicks = splits.select_anonymous_training_clicks(scratch, fold, options.split)
        self._insert_anonymous_clicks()
        self.holdout = store_holdout(
            self.db,
            fold,
            options.split,
            allow_repeats=options.allow_repeats,
            min_relevant_rating=self._get_min_relevant_rating(),
            positive_event_types=[name for name, weight in self.popular_settings.event_weight.items() if weight > 0],
            max_users=options.max_users,
        )

        # The first build assigns the user and item keys, and fixes the events that every later build trains on.
        self.build(self.popular_settings)
        self._item_popularity = self.db.create_temp_table(
            "backtest_item_popularity",
            "SELECT item_id, users FROM cf_model.item_ranks SEMI JOIN cf_work.trained_items() USING (item_key)",
        )
        self.user_counts: dict[str, int] = self.db.fetch_records(
            t"FROM cf_work.fold_user_counts({self.holdout.tested_users:literal}, {self.holdout.users:literal})"
        )[0]
        if self.holdout.histories:
            # These events are inserted after the first build, so they extend histories but do not train a model.
            self._insert_events(self.holdout.histories, False)
        self._list_users = self._create_list_users_view()

    def build(self, settings: ModelSettings) -> BuiltModel:
        """Build a model with `settings` on the training set, unless it is the current model already."""
        if self._current_model and self._current_model.requested_settings == settings:
            return self._current_model
        if self.holdout.histories and settings.by == "user":
            split_option = Option("replay") if self.options.split.replay else Option("split", "basket")
            raise OptionError(
                t"{split_option} requires {Option('by', 'item')}, because it extends each user's history, "
                t"which a model with {Option('by', 'user')} does not read."
            )
        report = build_model(
            self.db, self._adapt_settings(settings), self.options.run, reuse=self._current_model is not None
        )
        resolved_settings = replace(
            report.settings,
            rating_scale=settings.rating_scale,
            as_of=settings.as_of,
            text_neighbors=settings.text_neighbors,
        )
        self._current_model = BuiltModel(models.require_model(self.db), settings, resolved_settings)
        return self._current_model

    def find_trending_settings(self) -> ModelSettings | None:
        """Return the popularity baseline with the `hot_window` that validates best, or None without timestamps."""
        if not self.db.fetch_value("SELECT min(happened_at) < max(happened_at) FROM cf_model.built_events"):
            return None
        self.build(self.popular_settings)  # `trending_window` counts the positive interactions of the current model.
        start = splits.find_validation_start(self.db, "FROM cf_model.built_events", self.fold)
        window_seconds = self.db.fetch_value(t"FROM cf_work.trending_window({start}, {self.options.list_length})")
        return replace(self.popular_settings, hot_window=f"{window_seconds}s")

    def store_lists(self, built: BuiltModel, rules: ListRules | None = None) -> Lists:
        """Store the lists of the model `built`. `rules` replaces the rules of the run, as for a baseline."""
        options = self.options
        model = built.model
        rules = rules or options.rules
        # If repeats count as hits, a popularity baseline is comparable only if it can list seen items too.
        include_seen = options.allow_repeats and not rules.repeats
        if not model.stats.has_text:
            rules = replace(rules, new=0)
        users_table = store_requested_users(self.db, model, self._list_users)
        recommender = BatchRecommender(
            self.db, model, options.list_length, rules, options.run, include_seen=include_seen
        )
        return Lists(recommender.store_lists(users_table), users_table, model)

    def store_interest_lists(self, backfill: Lists) -> Lists:
        """Store the baseline for a `target`: each user's items without a target event, then the `backfill` lists."""
        query = t"""
            WITH cf_allowed_items AS (FROM {format_allowed_items(backfill.model, self.options.rules):sql})
            FROM cf_work.interest_lists(
                {backfill.requested_users:literal}, 'cf_allowed_items', {backfill.table:literal},
                {self.options.list_length}
            )
        """
        return backfill._replace(table=self.db.create_temp_table("backtest_interest_lists", query))

    def store_user_metrics(self, lists: Lists) -> Sql:
        """Store the ranking metrics of `lists`, one row per tested user."""
        return self._store_labeled_metrics(t"""
            FROM cf_work.user_metrics(
                {lists.table:literal}, {self.holdout.ground_truth:literal}, {self.options.list_length}
            )
        """)

    def store_random_user_metrics(self, lists: Lists) -> Sql:
        """Store the expected metrics of uniformly random lists for the users of `lists`, one row per tested user."""
        allowed_items = format_allowed_items(lists.model, self.options.rules)
        candidates = self.db.create_temp_table(
            "backtest_random_candidates", t"FROM {allowed_items:sql} SEMI JOIN cf_work.trained_items() USING (item_key)"
        )
        return self._store_labeled_metrics(t"""
            FROM cf_work.random_metrics(
                {lists.requested_users:literal}, {candidates:literal}, {self.holdout.ground_truth:literal},
                {self.options.list_length}
            )
        """)

    def compute_catalog_metrics(self, lists: Lists) -> Metrics:
        """Return the coverage, popularity, novelty, Gini index and backfill share of `lists`."""
        return self.db.fetch_records(t"""
            FROM cf_work.catalog_metrics(
                {lists.table:literal}, {self._item_popularity:literal}, {lists.model.stats.user_count}
            )
        """)[0]

    def compute_list_metrics(self, lists: Lists, user_metrics: Sql) -> Metrics:
        """Return the metrics of `lists` that are not means of the rows of `user_metrics`."""
        pooled_metrics = self.db.fetch_records(t"""
            FROM cf_work.pooled_metrics(
                {lists.table:literal}, {self.holdout.ground_truth:literal}, {user_metrics:literal}
            ), cf_work.diversity({lists.table:literal})
        """)[0]
        return self.compute_catalog_metrics(lists) | pooled_metrics

    def compute_rating_metrics(self, built: BuiltModel) -> Metrics:
        """Return the RMSE and the MAE of the model `built` on the held-out ratings."""
        rated_pairs = self.db.create_temp_table(
            "backtest_rated_pairs", t"FROM {self.holdout.pairs} WHERE rating IS NOT NULL"
        )
        predictions = store_predictions(self.db, built.model, rated_pairs, self.options.run)
        return self.db.fetch_records(t"SELECT rmse, mae FROM rating_metrics({predictions:literal})")[0]

    def _infer_rating_scale(self) -> _RatingScale:
        """Infer the scale from all the source events, since the training set alone may fit a narrower one."""
        low, high = self.options.shared_settings.rating_scale or (None, None)
        (scale,) = self.db.fetch_records(
            t"FROM cf_work.rating_scale({self._scratch.source_events:literal}, {low}, {high})"
        )
        has_ratings = scale["lowest"] is not None
        if has_ratings and scale["rating_low"] < scale["rating_high"]:
            return _RatingScale((scale["rating_low"], scale["rating_high"]), scale["midpoint"])
        return _RatingScale(None, scale["midpoint"])

    def _get_min_relevant_rating(self) -> float | None:
        """Return the lowest held-out rating that counts as a hit, or None if every rating does."""
        relevant_rating = self.options.split.relevant_rating
        if relevant_rating is None:
            return self._rating_scale.midpoint
        return None if relevant_rating == "none" else float(relevant_rating)

    def _create_popular_settings(self) -> ModelSettings:
        sign_overrides = {
            event_type: weight
            for event_type, weight in self.options.shared_settings.event_weight.items()
            if self.db.fetch_value(t"SELECT cf_work.default_event_sign({event_type}) < 1")
        }
        split = self.options.split
        return ModelSettings(
            similarity="none", min_rating=split.relevant_rating, target=split.target, event_weight=sign_overrides
        )

    def _insert_events(self, events: Statement, is_in_load_order: bool) -> None:
        """Insert the rows of the query `events` into `ratings` and `clicks`, in the order of `arrival`."""
        order_by = t"" if is_in_load_order else t"ORDER BY arrival"
        for table in _EVENT_TABLES:
            if not self.db.has_rows(t"FROM {self._scratch.source_events} WHERE {table.row_filter}"):
                continue  # The INSERT would evaluate the split again for an empty result.
            load_id = self.db.fetch_value("SELECT nextval('cf_work.load_ids')")
            self.db.execute(t"""
                INSERT INTO {table.name:id} (user_id, item_id, {table.value_columns}, {table.time_column:id}, load_id)
                SELECT user_id, item_id, {table.value_columns}, happened_at, {load_id}
                FROM ({events:sql}) WHERE {table.row_filter} {order_by}
            """)

    def _insert_anonymous_clicks(self) -> None:
        if not self.db.has_rows(t"FROM {self._scratch.anonymous_clicks}"):
            return
        columns = t"item_id, event, weight, clicked_at, basket_id"
        self.db.execute(
            t"INSERT INTO clicks ({columns}) SELECT {columns} FROM ({self.anonymous_clicks}) ORDER BY arrival"
        )

    def _create_list_users_view(self) -> Sql:
        """Create a view of the users who get lists. The catalog and pooled metrics include untested users too."""
        options = self.options
        tables = [self.holdout.tested_users]
        if not (options.max_users or self.holdout.histories):
            tables.append(Sql("cf_model.user_keys"))
            if options.split.cold:
                tables.append(self.holdout.users)
        query = join_sql(" UNION ALL ", (t"SELECT user_id FROM {table}" for table in tables))
        return create_temp_view(self.db, "list_users", query)

    def _adapt_settings(self, settings: ModelSettings) -> ModelSettings:
        """Return `settings` with the rating scale, the target, the cutoff and the horizon of this fold applied."""
        split = self.options.split
        cutoff = self.fold.cutoff
        adapted = replace(
            settings,
            rating_scale=settings.rating_scale or self._rating_scale.bounds,
            target=split.target,
            # Only the rule `new` reads the text neighbors, and a baseline has none.
            text_neighbors=bool(self.options.rules.new) and settings.similarity != "none",
        )
        if cutoff and settings.as_of and datetime.fromisoformat(settings.as_of) > cutoff:
            adapted = replace(adapted, as_of=cutoff.isoformat())
        if settings.is_auto:
            adapted = replace(adapted, horizon=split.horizon or settings.horizon)
        return adapted

    def _store_labeled_metrics(self, metrics_query: Statement) -> Sql:
        query = t"""
            WITH cf_user_metrics AS ({metrics_query:sql})
            FROM cf_work.label_user_metrics('cf_user_metrics', {self.holdout.tested_users:literal})
        """
        return self.db.create_temp_table("backtest_user_metrics", query)
