"""A validation run: it splits the events into folds, and stores each fold's training pairs and test cases.

A case is one list to predict, for one of the three sets of weights. In the tables of cases, `user_key` holds a case
key, which is the user's key times `len(CaseKind)` plus the kind. The model's own SQL can then read a case as a user.
"""

from enum import IntEnum
from string.templatelib import Template
from typing import NamedTuple

from itemcf_db.catalog.model_schema import publish_model
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.options.parsers import parse_timedelta
from itemcf_db.training.fit import folds
from itemcf_db.training.fit.folds import ValidationFold

TRAIN_VIEW = Sql("cf_fit_train")  # sql/variants/validation/training_pairs.sql reads the train pairs under this name.
MAX_SAMPLE_EVENTS = 3_000_000
MAX_TIME_FOLDS = 4  # As in sql/variants/validation/validation_folds.sql.
TEST_USERS_PER_FOLD = 1000
TEST_PAIRS_PER_FOLD = 50_000
SESSIONS_PER_FOLD = 2000
LAST_STEP_USERS = 10_000
LAST_STEP_PAIRS = 600_000
# If those users are at most this share of all, the neighbor tables omit them, as they omit a session after the build.
MAX_UNSEEN_USER_SHARE = 0.1
MIN_HOLDOUT_USERS = 50
MIN_DATED_EVENTS = 1000  # Fewer timestamps are used only if most events have one.
MAX_SINGLE_STEP_SHARE = 0.9  # Under `fit_for="last"`, load order breaks ties if more histories have one timestamp.
MIN_BASKET_SHARE = 0.2  # The log has baskets if this share of the tested histories' items shares a step.
MIN_REPEAT_SHARE = 0.05  # In a log with a smaller share of repeats, the signals that need repeats are no candidates.
MAX_TIME_BUCKETS = 1000
MIN_SPAN_SECONDS = 60
SPAN_START_QUANTILE = 0.001  # The span of the log starts here, so that a few very old events do not stretch it.
# An interaction is fresh if it is at most this many half-lives old, and among this share of the latest events.
MAX_FRESH_HALF_LIVES = 40
MAX_FRESH_SHARE = 0.3


class CaseKind(IntEnum):
    """The values are the positions in `WeightSets`."""

    RETURNING = 0
    SESSION = 1
    NEW_USER = 2


class FoldTables(NamedTuple):
    """The temporary tables of all validation folds."""

    train_pairs: list[Sql]  # Each fold's stored train pairs. The other tables have the column `fold`.
    item_age_histogram: Sql  # The macro `item_age_histogram` on the train pairs.
    ground_truth: Sql  # The positive interactions of the holdout, of all users.
    case_histories: Sql
    case_ground_truth: Sql


class ValidationRun:
    """Samples the events and splits them into folds. `model` is always the model that is published to SQL."""

    def __init__(self, db: Database, model: Model) -> None:
        self.db = db
        self.model = model
        self._schema = model.schema
        self._temp_tables: dict[str, Sql] = {}
        self.predicts_last_step = model.settings.fit_for == "last"

        self.publish_stats(is_fitted=True, is_validation_run=True, feature_count=0, feature_pair_count=0)
        self._sample = self._create_table("fit_sample", t"FROM {self._schema}.sample_events({MAX_SAMPLE_EVENTS})")
        if model.settings.as_of:
            self._publish_last_event_time(model.settings.as_of)
        self.reference_time = self.model.stats.now
        (order,) = db.fetch_records(t"FROM {self._schema}.order_statistics({self._sample:literal})")
        self.model = self.model.with_stats(event_count=order["event_count"])

        self.has_timestamps = order["dated_count"] > min(order["event_count"] / 2, MIN_DATED_EVENTS)
        time_folds = []
        if self.has_timestamps and not self.predicts_last_step:
            time_folds = folds.find_time_folds(db, self.model, self._sample)
            self.has_timestamps = bool(time_folds)
        self.splits_sessions = self.has_timestamps and not self.predicts_last_step
        self._span_seconds = 0.0
        if self.has_timestamps:
            self._span_seconds = max(self._fetch_seconds_since_quantile(SPAN_START_QUANTILE), MIN_SPAN_SECONDS)
            self.publish_stats(
                bucket_seconds=self._span_seconds / min(MAX_TIME_BUCKETS, model.stats.item_count),
                has_session_weights=self.splits_sessions,
                last_dated_arrival=order["last_dated_arrival"] if order["dated_count"] < order["event_count"] else 0,
            )
        if self.splits_sessions or (self.predicts_last_step and order["single_step_share"] <= MAX_SINGLE_STEP_SHARE):
            self.publish_stats(merges_ties=True)
        self.folds = time_folds if self.splits_sessions else [self._make_single_fold()]

    def store_folds(self) -> FoldTables:
        """Store each fold's train pairs and ground truth, and the histories and the ground truth of its cases."""
        schema = self._schema
        train_tables = []
        for fold_index, fold in enumerate(self.folds):
            train_table = self._create_table(f"fit_train_{fold_index}", fold.train_query)
            train_tables.append(train_table)
            self.activate_fold(fold, train_table)
            self._append_fold_rows("fit_histogram", fold_index, t"FROM {schema}.item_age_histogram()")
            truth_table = self._create_table(
                "fit_fold_truth",
                t"WITH cf_holdout AS ({fold.holdout_query}) "
                t"FROM {schema}.ground_truth('cf_holdout', {train_table:literal})",
            )
            self._append_fold_rows("fit_ground_truth", fold_index, t"FROM {truth_table}")
            self._store_user_cases(fold_index, truth_table)
            if self.has_session_cases(fold_index):
                self._store_session_cases(fold_index, fold)
            elif self.predicts_last_step and MAX_UNSEEN_USER_SHARE * self.model.stats.user_count >= LAST_STEP_USERS:
                self.db.execute(t"DELETE FROM {train_table} WHERE user_key IN (SELECT user_key FROM {truth_table})")
        names = ("fit_histogram", "fit_ground_truth", "fit_case_histories", "fit_case_truth")
        return FoldTables(train_tables, *(self._temp_tables[name] for name in names))

    def has_session_cases(self, fold_index: int) -> bool:
        """Sessions are split only in the first and the last fold, because they need more neighbor tables."""
        return self.splits_sessions and fold_index in (0, len(self.folds) - 1)

    def has_enough_users(self, tables: FoldTables) -> bool:
        user_count: int = self.db.fetch_value(t"SELECT count(DISTINCT user_key) FROM {tables.ground_truth}")
        return user_count >= MIN_HOLDOUT_USERS

    def compute_repeat_share(self, tables: FoldTables) -> float:
        return float(self.db.fetch_value(t"SELECT round(avg(is_repeat::INTEGER), 6) FROM {tables.ground_truth}"))

    def find_met_requirements(self, tables: FoldTables, repeat_share: float) -> set[str]:
        """Return the values of a signal's `needs=` that the log meets."""
        session_repeat_share = self.db.fetch_value(t"""
            SELECT avg(is_repeat::INTEGER) FROM {tables.case_ground_truth}
            WHERE user_key % {len(CaseKind)} = {CaseKind.SESSION.value}
        """)
        basket_share = self.db.fetch_value(t"SELECT avg((step_items > 1)::INTEGER) FROM {tables.case_histories}")
        is_met = {
            "time": self.has_timestamps,
            "order": self.has_timestamps or self.predicts_last_step,
            "sessions": self.splits_sessions,
            "baskets": (basket_share or 0) >= MIN_BASKET_SHARE,
            "target": bool(self.model.settings.target),
            "repeats": max(repeat_share, session_repeat_share or 0) >= MIN_REPEAT_SHARE,
        }
        return {requirement for requirement in is_met if is_met[requirement]}

    def select_half_life(self, tables: FoldTables) -> None:
        """Publish the trend's half-life, which the settings give or the holdout selects, and the fresh window."""
        if requested_half_life := self.model.settings.trend_half_life:
            half_life = parse_timedelta(requested_half_life).total_seconds()
        else:
            half_life = self.db.fetch_value(t"""
                FROM {self._schema}.blend_half_lives(
                    {tables.item_age_histogram:literal}, {tables.ground_truth:literal}, {self._span_seconds}
                )
            """)
        fresh_seconds = min(MAX_FRESH_HALF_LIVES * half_life, self._fetch_seconds_since_quantile(1 - MAX_FRESH_SHARE))
        self.publish_stats(trend_half_life=half_life, fresh_seconds=max(fresh_seconds, 1))

    def activate_fold(self, fold: ValidationFold, train_table: Sql) -> None:
        """Make the model's SQL read the train pairs of `fold`, and measure ages from its cutoff."""
        self.publish_stats(now=fold.cutoff.isoformat() if fold.cutoff else self.reference_time)
        shared_pairs = t"UNION ALL BY NAME {fold.shared_train_query}" if fold.shared_train_query else t""
        self.db.execute(t"CREATE OR REPLACE TEMP VIEW {TRAIN_VIEW} AS FROM {train_table} {shared_pairs}")

    def publish_stats(self, **stats: object) -> None:
        self.model = publish_model(self.db, self.model.with_stats(**stats), self.model)

    def drop_tables(self) -> None:
        """Free the memory of the validation run for the steps that follow."""
        self.db.execute(t"DROP VIEW IF EXISTS {TRAIN_VIEW}")
        self.db.drop_temp_tables(folds.ALL_PAIRS_TABLE, *self._temp_tables.values())

    def _make_single_fold(self) -> ValidationFold:
        if not self.predicts_last_step:
            return folds.make_random_fold(self.model, self._sample)
        query = t"FROM {self._schema}.last_step_events({self._sample:literal}, {LAST_STEP_USERS})"
        return folds.make_last_step_fold(self.model, self._sample, self._create_table("fit_last_steps", query))

    def _store_user_cases(self, fold_index: int, truth_table: Sql) -> None:
        """Store the cases that predict a user's whole holdout. Under `fit_for="last"`, they are sessions."""
        known_kind = CaseKind.RETURNING
        # A single fold tests as many users as all time folds together.
        max_users = TEST_USERS_PER_FOLD * (1 if self.splits_sessions else MAX_TIME_FOLDS)
        max_pairs = TEST_PAIRS_PER_FOLD * (1 if self.splits_sessions else MAX_TIME_FOLDS)
        if self.predicts_last_step:
            known_kind = CaseKind.SESSION
            max_users = LAST_STEP_USERS
            max_pairs = LAST_STEP_PAIRS
        cases = self._create_table(
            "fit_user_cases",
            t"""
            SELECT user_key,
                user_key * {len(CaseKind)} + if(is_new, {CaseKind.NEW_USER.value}, {known_kind.value}) AS case_key
            FROM {self._schema}.sample_test_users({truth_table:literal}, {max_users}, {max_pairs}, {fold_index})
            """,
        )
        select_by_case = t"SELECT * EXCLUDE (case_key) REPLACE (case_key AS user_key)"
        self._append_cases(
            fold_index,
            pairs_query=t"{select_by_case} FROM {TRAIN_VIEW} JOIN {cases} USING (user_key)",
            truth_query=t"{select_by_case} FROM {truth_table} JOIN {cases} USING (user_key)",
        )

    def _store_session_cases(self, fold_index: int, fold: ValidationFold) -> None:
        """Store the cases that predict how a session of the holdout continues. Only its own case sees a session."""
        schema = self._schema
        # Without a horizon, the period is far longer than the time until the next build.
        prefers_early = not self.model.settings.horizon
        events = self._create_table(
            "fit_session_events",
            t"""
            WITH cf_holdout AS (FROM {self._sample} WHERE happened_at > {fold.cutoff} AND happened_at <= {fold.end})
            FROM {schema}.split_sessions('cf_holdout', {SESSIONS_PER_FOLD}, {prefers_early})
            """,
        )
        pairs = self._create_table("fit_session_pairs", t"FROM {schema}.session_pairs({events:literal})")
        select_by_case = t"SELECT * REPLACE (user_key * {len(CaseKind)} + {CaseKind.SESSION.value} AS user_key)"
        self._append_cases(
            fold_index,
            pairs_query=t"{select_by_case} FROM {pairs}",
            truth_query=t"""
                WITH cf_next_events AS (FROM {events} WHERE NOT is_known),
                    cf_next_pairs AS (FROM {schema}.merge_events('cf_next_events'))
                {select_by_case} FROM {schema}.ground_truth('cf_next_pairs', {pairs:literal})
            """,
        )

    def _append_cases(self, fold_index: int, pairs_query: Template, truth_query: Template) -> None:
        histories_query = t"WITH cf_case_pairs AS ({pairs_query}) FROM {self._schema}.history('cf_case_pairs')"
        self._append_fold_rows("fit_case_histories", fold_index, histories_query)
        self._append_fold_rows("fit_case_truth", fold_index, truth_query)

    def _publish_last_event_time(self, as_of: str) -> None:
        """Measure ages from the last event up to `as_of`, since a long gap without events would flatten the trend."""
        last_event_time = self.db.fetch_value(
            t"SELECT max(happened_at) FROM {self._schema}.built_events WHERE happened_at <= {as_of}"
        )
        self.publish_stats(now=str(last_event_time or as_of))

    def _fetch_seconds_since_quantile(self, quantile: float) -> float:
        """Return the time from the `quantile` of the sample's timestamps to their maximum."""
        decimal_quantile = Sql(quantile)  # With a DOUBLE, a rounding error could select the adjacent row.
        start = t"quantile_disc(happened_at, {decimal_quantile})"
        return float(self.db.fetch_value(t"SELECT epoch(max(happened_at)) - epoch({start}) FROM {self._sample}"))

    def _create_table(self, name: str, query: Template) -> Sql:
        self._temp_tables[name] = self.db.create_temp_table(name, query)
        return self._temp_tables[name]

    def _append_fold_rows(self, name: str, fold_index: int, query: Template) -> None:
        """Add the rows of `query` to the temporary table `name`, which the first call creates."""
        rows = t"SELECT {fold_index} AS fold, * FROM ({query})"
        if name in self._temp_tables:
            self.db.execute(t"INSERT INTO {self._temp_tables[name]} {rows}")
        else:
            self._create_table(name, rows)
