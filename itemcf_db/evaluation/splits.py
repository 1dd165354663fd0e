"""Turns split options into folds. Each fold is a query that calls one of the split macros in sql/evaluation."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, Statement, render_sql
from itemcf_db.errors import OptionError
from itemcf_db.evaluation.sampling import build_basket_sample_filter, format_decimal, sample_events
from itemcf_db.evaluation.scratch import Scratch
from itemcf_db.messages import Option
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.parsers import parse_timedelta
from itemcf_db.training import data_checks

DEFAULT_TRAIN_SHARE = 0.8
DEFAULT_KFOLD_COUNT = 5
VALIDATION_TRAIN_SHARE = 0.9
VALIDATION_SEED_OFFSET = 1_000_003  # With the test fold's seed, a random validation fold would hold out nothing.
MAX_VALIDATION_FOLDS = 4
MAX_VALIDATION_SHARE = 0.5
MIN_SESSION_HOLDOUT_EVENTS = 1000
TIME_RESOLUTION = timedelta(microseconds=1)


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One partition of the events into a training set and a holdout set."""

    events: Sql  # A query of events, with the additional column `is_test`.
    cutoff: datetime | None = None  # The start of the holdout period, in a split by time.
    horizon: timedelta | None = None  # The length of that period.
    may_repeat: bool = False  # Whether a held-out user-item pair can also be in the training set.
    always_tests_repeats: bool = False  # Whether such a pair is tested even if lists exclude seen items.
    keeps_load_order: bool = False  # Whether `events` is ordered by `arrival`. A filter preserves it; a join does not.

    @property
    def training_events(self) -> Sql:
        return render_sql(t"SELECT * EXCLUDE (is_test) FROM ({self.events}) WHERE NOT is_test")

    @property
    def holdout_events(self) -> Sql:
        return render_sql(t"FROM ({self.events}) WHERE is_test")


def choose_split(
    db: Database, options: SplitOptions, *, is_basket_model: bool = False, allow_repeats: bool = False
) -> SplitOptions:
    """Validate `options` against the events in `db`, and set `split` if neither it nor `test` is set."""
    if options.target:
        event_types = db.fetch_rows("SELECT DISTINCT event FROM clicks WHERE event NOT NULL ORDER BY event")
        data_checks.require_target(options.target, [event_type for (event_type,) in event_types])
    if options.test is not None:
        return options
    ((timed_event_count, event_count, has_distinct_times),) = db.fetch_rows(
        "SELECT count(happened_at), count(*), min(happened_at) < max(happened_at) FROM cf_work.events()"
    )
    requires_times = options.split == "time" or options.cutoff or options.horizon or options.replay
    if requires_times and not has_distinct_times:
        raise OptionError(
            t"A split by time requires events with at least two distinct timestamps. "
            t"Load the events with {Option('time_col')}, or use {Option('split', 'random')}."
        )
    if is_basket_model and not (options.split or options.replay or allow_repeats) and _has_user_baskets(db):
        return replace(options, split="basket")
    if options.split == "basket":
        _validate_basket_split(db, allow_repeats)
    if options.split:
        return options
    if requires_times or (has_distinct_times and timed_event_count > event_count / 2):
        return replace(options, split="time")
    return replace(options, split="kfold" if options.folds else "random")


def create_test_folds(scratch: Scratch, options: SplitOptions, *, allow_repeats: bool) -> list[Fold]:
    """Return the folds that `evaluate` tests on. `options` is the result of `choose_split`."""
    events = sample_events(scratch, t"FROM {scratch.source_events}", options)
    if scratch.test_file_events:
        # A row without an event type is a target event, so its pair's other event types stay in the training set.
        typed_events = t"""
            SELECT * REPLACE (coalesce(event, {options.target}) AS event) FROM {scratch.test_file_events}
        """
        return [_split_by_test_file(events, sample_events(scratch, typed_events, options), allow_repeats)]
    if options.split == "basket" and not (options.cutoff or options.horizon or _has_timed_baskets(scratch.db, events)):
        return _split_by_basket(events, options.seed, options.train_share or DEFAULT_TRAIN_SHARE, options.folds or 1)
    if options.split in ("time", "basket"):
        cutoff, horizon = _choose_first_test_period(scratch.db, events, options)
        is_sampled = options.sample_users or options.sample_items
        return _split_by_time(events, cutoff, horizon, options.folds or 1, is_in_load_order=not is_sampled)
    splitter = _UserItemSplitter(events, options.target, allow_repeats)
    if options.split == "last":
        return [splitter.hold_out_last_item()]
    if options.split == "kfold":
        fold_count = options.folds or DEFAULT_KFOLD_COUNT
        return [
            splitter.hold_out_random_range(options.seed, index / fold_count, (index + 1) / fold_count)
            for index in range(fold_count)
        ]
    return [splitter.hold_out_random_range(options.seed, options.train_share or DEFAULT_TRAIN_SHARE, 1)]


def create_validation_folds(db: Database, test_fold: Fold, options: SplitOptions, *, allow_repeats: bool) -> list[Fold]:
    """Return the folds that `tune` scores on: the training set of `test_fold`, split again by the same method."""
    events = test_fold.training_events
    if test_fold.cutoff and test_fold.horizon:
        start = find_validation_start(db, events, test_fold, min(options.folds or 1, MAX_VALIDATION_FOLDS))
        duration = test_fold.cutoff - start
        fold_count = max(duration // test_fold.horizon, 1)
        return _split_by_time(
            events, start, duration / fold_count, fold_count, is_in_load_order=test_fold.keeps_load_order
        )
    if options.split == "basket":
        return _split_by_basket(events, options.seed + VALIDATION_SEED_OFFSET, VALIDATION_TRAIN_SHARE, 1)
    splitter = _UserItemSplitter(events, options.target, allow_repeats)
    if options.split != "last":
        return [splitter.hold_out_random_range(options.seed + VALIDATION_SEED_OFFSET, VALIDATION_TRAIN_SHARE, 1)]
    session_fold = splitter.hold_out_previous_session_end()
    holdout_event_count = db.fetch_value(t"SELECT count(*) FILTER (is_test) FROM ({session_fold.events})")
    if holdout_event_count >= MIN_SESSION_HOLDOUT_EVENTS:
        return [session_fold]
    return [splitter.hold_out_last_item()]


def find_validation_start(db: Database, training_events: Statement, fold: Fold, period_count: int = 1) -> datetime:
    """Return the start of a validation period at the end of `training_events`.

    The period lasts `period_count` horizons of `fold`. If it would be empty, or contain more than MAX_VALIDATION_SHARE
    of the events, or if `fold` is not a split by time, it starts at a quantile of the timestamps instead.
    """
    if not fold.cutoff or not fold.horizon:
        return _find_time_quantile(db, training_events, VALIDATION_TRAIN_SHARE)
    start = fold.cutoff - period_count * fold.horizon
    validation_share = db.fetch_value(t"SELECT avg((happened_at >= {start})::DOUBLE) FROM ({training_events:sql})")
    if validation_share and validation_share <= MAX_VALIDATION_SHARE:
        return start
    return _find_time_quantile(db, training_events, DEFAULT_TRAIN_SHARE)


def sample_fold(scratch: Scratch, fold: Fold, options: SplitOptions) -> Fold:
    """Restrict `fold` to the users and items that `options` samples. Its cutoff and horizon do not change."""
    return replace(fold, events=sample_events(scratch, fold.events, options), keeps_load_order=False)


def select_anonymous_training_clicks(scratch: Scratch, fold: Fold, options: SplitOptions) -> Sql:
    """Return a query of the anonymous clicks that `fold` can train on without leaking its holdout set."""
    clicks = sample_events(scratch, t"FROM {scratch.anonymous_clicks}", replace(options, sample_users=None))
    is_sampled = build_basket_sample_filter(scratch, options)
    if fold.cutoff:
        # The part of a basket that precedes the cutoff is training data, even if the rest of it is held out.
        return render_sql(t"FROM ({clicks}) WHERE coalesce(clicked_at < {fold.cutoff}, true) AND {is_sampled}")
    return render_sql(t"FROM ({clicks}) ANTI JOIN ({fold.holdout_events}) USING (basket_id) WHERE {is_sampled}")


def _call_on_events(macro: str, events: Statement, *arguments: object) -> Sql:
    """Return a query of the table macro `cf_work.<macro>`, whose first argument is the relation `events`."""
    argument_list = t"'cf_split_input'"
    for argument in arguments:
        argument_list += t", {argument}"
    return render_sql(
        t"WITH cf_split_input AS NOT MATERIALIZED ({events:sql}) FROM cf_work.{macro:id}({argument_list})"
    )


def _validate_basket_split(db: Database, allow_repeats: bool) -> None:
    split = Option("split", "basket")
    if allow_repeats:
        raise OptionError(t"{split} tests only the items that are not in the cart, so remove {Option('repeats')}.")
    if not _has_user_baskets(db):
        raise OptionError(
            t"{split} requires clicks that have a user and a basket. Load them with {Option('basket_col')}."
        )


def _has_user_baskets(db: Database) -> bool:
    return db.has_rows("FROM cf_work.events() WHERE basket_id IS NOT NULL")


def _has_timed_baskets(db: Database, events: Sql) -> bool:
    """Whether most of the `events` in baskets have timestamps, and those are not all equal."""
    query = t"""
        SELECT 2 * count(happened_at) > count(*) AND min(happened_at) < max(happened_at)
        FROM ({events}) WHERE basket_id IS NOT NULL
    """
    return bool(db.fetch_value(query))


def _split_by_basket(events: Sql, seed: int, train_share: float, fold_count: int) -> list[Fold]:
    """Return folds that hold out disjoint random baskets: together, the share 1 - `train_share` of them."""
    bounds = [train_share + (1 - train_share) * index / fold_count for index in range(fold_count + 1)]
    return [Fold(events=_call_on_events("split_baskets", events, seed, low, high)) for low, high in pairwise(bounds)]


def _split_by_test_file(events: Sql, test_events: Sql, allow_repeats: bool) -> Fold:
    query = t"""
        WITH cf_logged_events AS NOT MATERIALIZED ({events}), cf_test_events AS NOT MATERIALIZED ({test_events})
        FROM cf_work.split_given('cf_logged_events', 'cf_test_events', {allow_repeats})
    """
    return Fold(events=render_sql(query), may_repeat=True, always_tests_repeats=True)


@dataclass(frozen=True)
class _UserItemSplitter:
    """Creates the folds that hold out user-item pairs instead of a period. With `target`, only that type is split."""

    events: Sql
    target: str | None
    allow_repeats: bool

    def hold_out_last_item(self) -> Fold:
        return self._create_fold("split_last", drop_later_events=True)

    def hold_out_previous_session_end(self) -> Fold:
        return self._create_fold("split_previous_session", drop_later_events=True)

    def hold_out_random_range(self, seed: int, low: float, high: float) -> Fold:
        """Hold out the pairs whose seeded uniform draw is in [`low`, `high`)."""
        return self._create_fold("split_random", seed, low, high, drop_later_events=False)

    def _create_fold(self, macro: str, *arguments: object, drop_later_events: bool) -> Fold:
        """With `drop_later_events`, a user's other events from the time of their held-out target on are dropped."""
        query: Statement
        if self.target:
            target_events = t"FROM ({self.events}) WHERE event = {self.target}"
            query = t"""
                WITH cf_target_split AS ({_call_on_events(macro, target_events, *arguments, self.allow_repeats)}),
                    cf_other_events AS (FROM ({self.events}) WHERE event IS DISTINCT FROM {self.target})
                FROM cf_work.with_non_target_events('cf_target_split', 'cf_other_events', {drop_later_events})
            """
        else:
            query = _call_on_events(macro, self.events, *arguments, self.allow_repeats)
        return Fold(events=render_sql(query), may_repeat=self.allow_repeats)


def _split_by_time(
    events: Sql, first_cutoff: datetime, horizon: timedelta, fold_count: int, *, is_in_load_order: bool
) -> list[Fold]:
    """Return folds with consecutive holdout periods. Each trains on all the events before its cutoff."""
    cutoffs = [first_cutoff + index * horizon for index in range(fold_count)]
    return [
        Fold(
            events=_call_on_events("split_time", events, cutoff, cutoff + horizon),
            cutoff=cutoff,
            horizon=horizon,
            may_repeat=True,
            keeps_load_order=is_in_load_order,  # `split_time` only filters.
        )
        for cutoff in cutoffs
    ]


def _choose_first_test_period(db: Database, events: Sql, options: SplitOptions) -> tuple[datetime, timedelta]:
    """Return the cutoff of the first fold, and the horizon of every fold."""
    fold_count = options.folds or 1
    horizon = parse_timedelta(options.horizon) if options.horizon else None
    data_end: datetime = db.fetch_value(_call_on_events("end_of_data", events)) + TIME_RESOLUTION  # Exclusive.
    if options.cutoff:
        cutoff = datetime.fromisoformat(options.cutoff)
        if cutoff >= data_end:  # An explicit cutoff among the timestamp outliers declares them valid.
            data_end = db.fetch_value(t"SELECT max(happened_at) FROM ({events})") + TIME_RESOLUTION
    elif horizon and not options.train_share:
        cutoff = data_end - fold_count * horizon
    else:
        cutoff = _find_time_quantile(db, events, options.train_share or DEFAULT_TRAIN_SHARE)
        # The event at the quantile belongs to the training set, unless the holdout set would then be empty.
        if cutoff + TIME_RESOLUTION < data_end:
            cutoff += TIME_RESOLUTION
    last_cutoff = cutoff + (fold_count - 1) * horizon if horizon else cutoff
    if last_cutoff >= data_end:
        raise OptionError(
            t"A test period would start at {last_cutoff}, after the last event at {data_end - TIME_RESOLUTION}. "
            t"Use an earlier {Option('cutoff')}, or fewer {Option('folds')}."
        )
    return cutoff, horizon or (data_end - cutoff) // fold_count + TIME_RESOLUTION


def _find_time_quantile(db: Database, events: Statement, share: float) -> datetime:
    """Return the `share` quantile of the timestamps of `events`, without the outliers after the end of the data."""
    quantile: datetime | None = db.fetch_value(t"""
        SELECT quantile_disc(happened_at, {format_decimal(share)}) FROM ({events:sql})
        WHERE happened_at <= ({_call_on_events("end_of_data", events)})
    """)
    if quantile is None:
        raise OptionError(
            t"No event with a timestamp is left to split. "
            t"Change or remove {Option('cutoff')}, or use {Option('split', 'random')}."
        )
    return quantile
