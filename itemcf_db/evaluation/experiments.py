"""Online experiments: assigns users to variants, and queries and describes the results. See sql/experiments."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from itemcf_db.catalog import installer
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, format_named_arguments
from itemcf_db.errors import OptionError
from itemcf_db.messages import FILE, Command, Message, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.parsers import Id, ensure_list, parse_duration, parse_id, parse_timedelta

MAX_LISTED_NAMES = 10
# The label of each metric, by the prefix of its lift columns.
METRIC_LABELS = frozendict(click_rate="click rate", revenue="attributed revenue", total_revenue="total revenue")

type VariantRow = dict[str, Any]


class Lift(NamedTuple):
    variant: str
    control: str
    metric: str  # A value of METRIC_LABELS.
    value: float
    interval: tuple[float, float] | None

    @property
    def is_significant(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    def format_verdict(self) -> str:
        evidence = "too little data for an interval"
        if self.interval:
            significance = "significant" if self.is_significant else "not significant"
            evidence = f"95% interval {self.interval[0]:+.1%} to {self.interval[1]:+.1%}, {significance}"
        return f"{self.variant} against {self.control}: {self.metric} {self.value:+.1%} ({evidence})."


def assign_variant(db: Database, user: Id | None, experiment: str | None, variants: Iterable[str] | None) -> str:
    user_id = parse_option("user", parse_id, user)
    name = parse_option("experiment", parse_id, experiment)
    variant_names = parse_option("variants", _parse_variants, variants)
    return str(db.fetch_value(t"SELECT main.assign_variant({user_id}, {name}, {variant_names})"))


def list_experiments(db: Database) -> list[str]:
    """Return the names of the experiments, starting with the one that has the latest impression."""
    if not installer.has_impressions_table(db):
        return []
    names = db.fetch_rows("""
        SELECT experiment FROM impressions WHERE experiment NOT NULL AND variant NOT NULL
        GROUP BY experiment ORDER BY max(shown_at) DESC, experiment
    """)
    return [name for (name,) in names]


def store_results(
    db: Database,
    name: str,
    control: str | None = None,
    variants: Iterable[str] | None = None,
    attribution_window: str | timedelta | None = None,
) -> Sql:
    """Store the rows of the macro experiment_results in a temporary table. None selects the macro's default."""
    name = parse_option("name", parse_id, name)
    arguments: dict[str, Any] = {"variants": None}
    if variants is not None:
        arguments["variants"] = parse_option("variants", _parse_variants, variants)
    if attribution_window is not None:
        duration = parse_option("attribution_window", parse_duration, attribution_window)
        arguments["attribution_window"] = parse_timedelta(duration)

    installer.require_impressions_table(db, installs=False)
    variant_rows = db.fetch_rows(t"SELECT DISTINCT variant FROM impressions WHERE experiment = {name} ORDER BY variant")
    shown_variants = [variant for (variant,) in variant_rows if variant is not None]
    if not shown_variants:
        if experiments := list_experiments(db):
            raise OptionError(t"There is no experiment {name!r}. The impressions have {_list_names(experiments)}.")
        raise OptionError(
            t"No impression has an experiment and a variant. Load them with {Command('load', 'impressions', FILE)}."
        )
    if control is not None:
        arguments["control"] = parse_option("control", parse_id, control)
        if arguments["control"] not in shown_variants:
            raise OptionError(t"{Option('control')} must be one of {_list_names(shown_variants)}; got {control!r}.")
    query = t"FROM main.experiment_results({name}, {format_named_arguments(arguments)})"
    return db.create_temp_table("experiment_results", query)


def list_lifts(rows: list[VariantRow]) -> list[Lift]:
    """Return the lift of each variant and metric that has one. `rows` are those of experiment_results."""
    lifts = []
    for row in rows:
        for metric, label in METRIC_LABELS.items():
            value, low, high = (row[f"{metric}_lift{suffix}"] for suffix in ("", "_low", "_high"))
            if value is not None:
                interval = None if low is None else (low, high)
                lifts.append(Lift(row["variant"], rows[0]["variant"], label, value, interval))
    return lifts


def list_problems(rows: list[VariantRow]) -> list[Message]:
    """Return the warnings about the split of the users, and about missing revenue."""
    problems = []
    if any(row["has_ratio_mismatch"] for row in rows):
        counts = "; ".join(
            f"{row['variant']} has {row['users']:,} users, not about {row['expected_users']:,.0f}"
            for row in rows
            if row["has_ratio_mismatch"]
        )
        problems.append(
            t"Sample ratio mismatch: {counts}. Impressions may have been lost, so the lifts may be biased. "
            t"If the shares were unequal by design, give the assigned list as {Option('variants')} to `experiment`."
        )
    if mixed_count := sum(row["mixed_users"] for row in rows):
        problems.append(t"{mixed_count:,} of the users saw more than one variant. Each counts for the first one.")
    if misassigned_count := sum(row["misassigned_users"] or 0 for row in rows):
        problems.append(
            t"{misassigned_count:,} of the users first saw a variant other than the one that assign_variant gives "
            t"them. This is expected only if another system assigned them."
        )
    if not any(row["total_revenue_per_user"] for row in rows):
        problems.append(t"No user of the experiment has revenue. To load it, give {Option('revenue_col')}.")
    return list(map(Message, problems))


def _parse_variants(variants: Iterable[str]) -> list[str]:
    names = list(map(parse_id, ensure_list(variants)))
    if len(set(names)) < 2:
        raise ValueError("expected at least two different names")
    return names


def _list_names(names: list[str]) -> str:
    suffix = " and more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + suffix
