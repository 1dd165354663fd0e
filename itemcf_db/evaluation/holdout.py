"""The ground truth of a fold: which of its held-out user-item pairs count as hits."""

from dataclasses import dataclass

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.errors import LimitError, OptionError
from itemcf_db.evaluation.splits import Fold
from itemcf_db.messages import Option
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.progress import log

MAX_REPLAY_EVENTS = 100_000_000


class EmptyFoldError(OptionError):
    """The training set or the ground truth of a fold is empty."""


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """The temporary tables of a fold's holdout set.

    A replay tests each held-out event, and a basket split each basket, as a synthetic user with its own `user_id`.
    `real_user_id` is then the id of the real user. Otherwise the two columns are equal.
    """

    events: Sql  # The held-out events that can be hits. In a basket split, `user_id` is the synthetic one.
    histories: Sql | None  # A query of the events of the synthetic users, if there are any.
    pairs: Sql  # One row per testable user-item pair, relevant or not.
    ground_truth: Sql  # One row per `user_id` and relevant item.
    tested_users: Sql  # The distinct `user_id` and `real_user_id` of `ground_truth`.
    users: Sql  # The `user_id` of every user with a held-out event.
    repeat_share: float  # The share of the relevant held-out pairs that are also in the training set.


def store_holdout(
    db: Database,
    fold: Fold,
    options: SplitOptions,
    *,
    allow_repeats: bool,
    min_relevant_rating: float | None,
    positive_event_types: list[str],
    max_users: int | None,
) -> Holdout:
    """Store the holdout set of `fold`. The event tables of `db` must contain exactly its training set.

    `positive_event_types` are positive whatever their default sign. `max_users` samples the tested users.
    """
    at_cutoff = f" at the cutoff {fold.cutoff}" if fold.cutoff else ""
    if not db.has_rows("FROM cf_work.events()"):
        raise EmptyFoldError(
            t"The training set is empty{at_cutoff}. Use a later {Option('cutoff')} or another {Option('split')}."
        )

    target_filter = t"WHERE event = {options.target}" if options.target else t""
    events = db.create_temp_table("backtest_events", t"FROM ({fold.holdout_events}) {target_filter}")
    users = db.create_temp_table("backtest_holdout_users", t"SELECT DISTINCT user_id FROM {events}")
    if not options.cold:
        db.execute(t"DELETE FROM {events} WHERE user_id NOT IN (SELECT user_id FROM cf_work.events())")
    if options.split == "basket":
        events = db.create_temp_table("backtest_basket_events", t"FROM cf_work.holdout_basket_events({events:literal})")
    positive_types = t"{[*positive_event_types, options.target]}::VARCHAR[]"
    pairs_query = t"""
        FROM cf_work.holdout_pairs(
            {events:literal}, {min_relevant_rating}, {fold.may_repeat}, {options.target}::VARCHAR, {positive_types}
        )
    """
    pairs = db.create_temp_table("backtest_pairs", pairs_query)
    repeat_share = db.fetch_value(t"SELECT avg(1 - is_new::INTEGER) FROM {pairs} WHERE is_relevant") or 0
    if not (allow_repeats or fold.always_tests_repeats):
        db.execute(t"DELETE FROM {pairs} WHERE NOT is_new")

    ground_truth_query = t"FROM {pairs} WHERE is_relevant"
    histories = None
    if options.split == "basket":
        baskets = db.create_temp_table(
            "backtest_baskets", t"FROM cf_work.partial_baskets({events:literal}, {pairs:literal}, {options.seed})"
        )
        if not db.has_rows(t"FROM {baskets}"):
            raise EmptyFoldError(
                t"The holdout set has no basket with a user and at least two items{at_cutoff}. "
                t"Use a lower {Option('train_share')}, a longer {Option('horizon')}, or another {Option('split')}."
            )
        ground_truth_query = t"FROM {baskets} WHERE NOT is_in_cart"
        histories = render_sql(t"FROM cf_work.cart_events({baskets:literal}, {options.target})")
    elif options.replay:
        within_session = options.replay == "visit"
        ground_truth_query = t"""
            FROM cf_work.replay_steps(
                {events:literal}, {pairs:literal}, {within_session}, {allow_repeats}, {positive_types}
            )
        """
    ground_truth = db.create_temp_table("backtest_ground_truth", ground_truth_query)
    if not allow_repeats:
        _warn_about_seen_pairs(db, ground_truth)
    if max_users:
        _delete_unsampled_users(db, ground_truth, max_users, options.seed)
    if not db.has_rows(t"FROM {ground_truth}"):
        raise EmptyFoldError(
            t"The holdout set has no relevant unseen item{at_cutoff}. Use another {Option('split')} or "
            t"{Option('seed')}, a longer {Option('horizon')}, {Option('repeats')}, or a lower "
            t"{Option('relevant_rating')}."
        )

    if options.replay:
        histories = _select_replay_histories(db, fold, ground_truth)

    return Holdout(
        events=events,
        histories=histories,
        pairs=pairs,
        ground_truth=ground_truth,
        tested_users=db.create_temp_table(
            "backtest_tested_users", t"SELECT DISTINCT user_id, real_user_id FROM {ground_truth}"
        ),
        users=users,
        repeat_share=repeat_share,
    )


def _select_replay_histories(db: Database, fold: Fold, ground_truth: Sql) -> Sql:
    """Return a query of each synthetic user's history: the real user's events before the tested one."""
    with_fold = t"WITH cf_fold_events AS ({fold.events})"
    arguments = t"{ground_truth:literal}, 'cf_fold_events'"
    event_count = db.fetch_value(t"{with_fold} FROM cf_work.replay_event_count({arguments})")
    if event_count > MAX_REPLAY_EVENTS:
        raise LimitError(
            t"{Option('replay')} would process {event_count:,} history events; the limit is {MAX_REPLAY_EVENTS:,}. "
            t"Use a shorter {Option('horizon')}, or {Option('sample_users')}."
        )
    return render_sql(t"{with_fold} SELECT * REPLACE (NULL AS basket_id) FROM cf_work.replay_events({arguments})")


def _warn_about_seen_pairs(db: Database, ground_truth: Sql) -> None:
    seen_pair_count = db.fetch_value(t"SELECT count(*) FROM {ground_truth} WHERE NOT is_new")
    if seen_pair_count:
        log.warning(
            "%s test pairs count as misses, because the training set has the same user and item. "
            "Add --repeats to allow seen items in lists.",
            f"{seen_pair_count:,}",
        )


def _delete_unsampled_users(db: Database, ground_truth: Sql, max_users: int, seed: int) -> None:
    # `sample_ids` hashes the name `people` with the seed, so a rename changes the sample.
    sampled_users = t"""
        WITH people AS (SELECT real_user_id AS id FROM {ground_truth})
        FROM cf_work.sample_ids('people', {max_users}, {seed})
    """
    db.execute(t"DELETE FROM {ground_truth} WHERE real_user_id NOT IN ({sampled_users})")
