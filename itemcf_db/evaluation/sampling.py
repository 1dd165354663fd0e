"""Seeded samples of users and items, for the options `sample_users` and `sample_items`."""

from itemcf_db.database.quoting import Sql, Statement, render_sql
from itemcf_db.evaluation.scratch import Scratch
from itemcf_db.options.evaluation import SplitOptions


def format_decimal(value: float) -> Sql:
    """Return `value` as a DECIMAL literal. As a DOUBLE, a share of 0.07 of 100 rows would round up to 8 rows."""
    return Sql(repr(value))


def sample_events(scratch: Scratch, events: Statement, options: SplitOptions) -> Sql:
    """Return a query of the rows of `events` whose user and item are in the samples that `options` requests."""
    for side, sample_size in (("user", options.sample_users), ("item", options.sample_items)):
        if not sample_size:
            continue
        id_column = Sql(f"{side}_id")
        id_rows = Sql(f"{side}_ids")  # `sample_ids` hashes this name with the seed, so a rename changes the sample.
        events = t"""
            WITH {id_rows} AS (SELECT {id_column} AS id FROM {scratch.source_events})
            FROM ({events:sql})
            SEMI JOIN cf_work.sample_ids({id_rows:literal}, {format_decimal(sample_size)}, {options.seed})
                ON {id_column} = id
        """
    return render_sql(events)


def build_basket_sample_filter(scratch: Scratch, options: SplitOptions) -> Sql:
    """Return a condition that keeps the same share of anonymous baskets as `options.sample_users` keeps of users."""
    if not options.sample_users:
        return Sql("true")
    share = t"{format_decimal(options.sample_users)}"
    if options.sample_users > 1:  # The option is a count.
        share += t" / (SELECT count(DISTINCT user_id) FROM {scratch.source_events})"
    return render_sql(t"cf_work.seeded_uniform(basket_id, '', {options.seed}) < {share}")
