"""The three ways to split the sampled events into train and holdout pairs."""

from datetime import datetime
from string.templatelib import Template
from typing import NamedTuple

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql
from itemcf_db.options.parsers import parse_timedelta

RANDOM_HOLDOUT_SHARE = 0.2
ALL_PAIRS_TABLE = Sql("cf_fit_pairs")


class ValidationFold(NamedTuple):
    """Queries of user-item pairs. In a split by time, the holdout period is from `cutoff` to `end`.

    The train pairs are those of `train_query`, which is stored, and those of `shared_train_query`, which only filters a
    table that all folds share. The holdout can repeat only the former.
    """

    train_query: Template
    holdout_query: Template
    shared_train_query: Template | None = None
    cutoff: datetime | None = None
    end: datetime | None = None


def find_time_folds(db: Database, model: Model, sample_table: Sql) -> list[ValidationFold]:
    """Return folds that train on all events up to a cutoff, and hold out a period after it: several, or none."""
    schema = model.schema
    horizon = parse_timedelta(model.settings.horizon) if model.settings.horizon else None
    periods = db.fetch_rows(t"FROM {schema}.validation_folds({sample_table:literal}, {horizon}::INTERVAL)")
    if len(periods) < 2:
        return []
    db.create_temp_table(ALL_PAIRS_TABLE.removeprefix("cf_"), _format_all_pairs(model, sample_table))
    return [
        ValidationFold(
            train_query=t"FROM {schema}.split_pairs({sample_table:literal}, {ALL_PAIRS_TABLE:literal}, {cutoff})",
            shared_train_query=t"FROM {ALL_PAIRS_TABLE} WHERE last_at <= {cutoff} OR last_at IS NULL",
            holdout_query=t"FROM {schema}.pairs_between({sample_table:literal}, {cutoff}, {end}, false)",
            cutoff=cutoff,
            end=end,
        )
        for cutoff, end in periods
    ]


def make_random_fold(model: Model, sample_table: Sql) -> ValidationFold:
    """Hold out random whole pairs, and single events of repeated pairs. With a `target`, only events of that type."""
    target = model.settings.target
    pair_random = t"cf_work.seeded_uniform(user_key, item_key, -1)"
    if target:
        is_holdout = t"{pair_random} < {RANDOM_HOLDOUT_SHARE} AND event IS NOT DISTINCT FROM {target}"
    else:
        is_repeated = t"(user_key, item_key) IN (SELECT (user_key, item_key) FROM {model.schema}.merged_pairs)"
        event_random = t"CASE WHEN {is_repeated} THEN cf_work.seeded_uniform(user_key, arrival, -1) END"
        is_holdout = t"least({pair_random}, {event_random}) < {RANDOM_HOLDOUT_SHARE}"
    pairs = _format_all_pairs(model, "cf_fold_events")
    return ValidationFold(
        train_query=t"WITH cf_fold_events AS (FROM {sample_table} WHERE ({is_holdout}) = false) {pairs}",
        holdout_query=t"WITH cf_fold_events AS (FROM {sample_table} WHERE ({is_holdout}) = true) {pairs}",
    )


def make_last_step_fold(model: Model, sample_table: Sql, last_steps_table: Sql) -> ValidationFold:
    """Hold out the events of `last_steps_table`, and train on all others."""
    train_events = t"FROM {sample_table} ANTI JOIN {last_steps_table} USING (user_key, item_key, arrival)"
    return ValidationFold(
        train_query=t"WITH cf_fold_events AS ({train_events}) {_format_all_pairs(model, 'cf_fold_events')}",
        holdout_query=_format_all_pairs(model, last_steps_table),
    )


def _format_all_pairs(model: Model, events_table: str) -> Template:
    return t"FROM {model.schema}.pairs_between({events_table:literal}, NULL::TIMESTAMP, NULL::TIMESTAMP, true)"
