"""A build that a user requested: it is checked against the log's history, and recorded in the view `builds`."""

import time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple

from itemcf_db.catalog import models, previous_builds
from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.errors import CheckError, QueryError
from itemcf_db.messages import Option
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.model import ModelSettings
from itemcf_db.progress import log, progress_step
from itemcf_db.training import collapse
from itemcf_db.training.build import build_model
from itemcf_db.training.collapse import ModelSize
from itemcf_db.training.report import BuildReport


class _HealthMetric(NamedTuple):
    """A row of sql/monitoring/health_metrics.sql."""

    name: str
    day: date | None
    observed: float
    typical: float | None
    is_anomalous: bool


class _ShareWording(NamedTuple):
    subject: str  # It follows a percentage, and may have the placeholder `{when}`.
    likely_cause: str  # Of a share that is too low.


SHARE_WORDINGS = frozendict(
    known_items=_ShareWording("of the items {when} were seen before", "The item ids may have changed."),
    known_users=_ShareWording("of the users {when} were seen before", "The user ids may have changed."),
    distinct_events=_ShareWording("of the events {when} are distinct", "They may have been loaded twice."),
    hit_rate=_ShareWording(
        "of the users interacted with an item that the old model recommended", "The ids may have been reassigned."
    ),
)


@dataclass
class _PreBuildCheck:
    """What is measured before the build replaces the old model."""

    old_size: ModelSize | None = None  # None before the first build.
    metrics: dict[str, float] = field(default_factory=dict)  # By column of `build_log`.
    problems: list[str] = field(default_factory=list)
    working_model: Model | None = None  # The old model, unless it is damaged.


def build_and_check(
    db: Database,
    settings: ModelSettings,
    run: RunOptions,
    name: str,
    *,
    strict: bool = False,
    check: bool | None = None,
) -> BuildReport:
    """Build the model `name`, and log each problem as a warning. A refused build raises CheckError and is rolled back.

    By default only a collapsed model is refused. `check=True` refuses any problem, and `check=False` none.
    """
    start_time = time.monotonic()
    pre_build = _check_before_build(db, name)
    build_id = db.fetch_value("SELECT coalesce(max(build), 0) + 1 FROM cf_work.build_log")
    log_row: dict[str, object] = {"build": build_id, "model": name, **pre_build.metrics}
    try:
        with db.transaction():
            if pre_build.working_model:
                previous_builds.keep_build(db, pre_build.working_model)
            report = build_model(db, settings, run, name, strict=strict, build_id=build_id)
            losses = []
            if pre_build.old_size:
                losses = collapse.describe_losses(db, pre_build.old_size, models.require_model(db, name))
            report.problems = pre_build.problems + losses
            log_row |= _summarize_build(report, time.monotonic() - start_time)
            _enforce_check(report.problems, check, has_collapsed=bool(losses))
            _record_build(db, log_row, "warned" if report.problems else "ok")
    except CheckError:
        _record_build(db, log_row, "refused")
        raise
    for problem in report.problems:
        log.warning("%s", problem)
    if check and not pre_build.old_size:
        report.notes.append("A first build has nothing to check.")
    elif check and "day_events" not in pre_build.metrics:
        report.notes.append("No event is new since the last build.")
    return report


def _check_before_build(db: Database, model_name: str) -> _PreBuildCheck:
    old_model = models.read_model(db, model_name)
    if not old_model:
        return _PreBuildCheck()
    # If the model is damaged, its stored event count is all that is known of its size.
    result = _PreBuildCheck(ModelSize(old_model, neighbor_count=0, event_counts={"": old_model.stats.event_count}))
    try:
        with progress_step("Checking the new events"):
            result.old_size = collapse.measure_size(db, old_model)
            new_events = db.create_temp_table("health_new_events", t"FROM {old_model.schema}.new_events()")
            new_event_count = db.fetch_value(t"SELECT count(*) FROM {new_events}")
            result.metrics["new_events"] = new_event_count
            if new_event_count or _has_new_anonymous_clicks(db, old_model):
                metrics = _compute_health_metrics(db, old_model, new_events)
                result.metrics |= {metric.name: metric.observed for metric in metrics}
                result.problems = [_describe_anomaly(metric) for metric in metrics if metric.is_anomalous]
            db.drop_temp_tables(new_events)  # It may be as large as the log.
        result.working_model = old_model
    except QueryError as error:  # A build must remain the way to repair a damaged model.
        cause = str(error).splitlines()[0]
        result.problems = [f"The old model does not run, so the new events were not checked: {cause}"]
    return result


def _has_new_anonymous_clicks(db: Database, old_model: Model) -> bool:
    """A day whose user ids are all missing adds only anonymous clicks, which `new_events` excludes."""
    return db.has_rows(t"FROM clicks WHERE user_id IS NULL AND load_id > nullif({old_model.stats.last_load_id}, 0)")


def _compute_health_metrics(db: Database, old_model: Model, new_events: Sql) -> list[_HealthMetric]:
    schema = old_model.schema
    traffic = db.create_temp_table("health_traffic", t"FROM {schema}.daily_traffic({new_events:literal})")
    hit_rate = db.create_temp_table(
        "health_hit_rate",
        t"""
        WITH cf_positive_events AS (FROM {new_events} WHERE {schema}.event_sign(event) > 0)
        FROM {schema}.previous_hit_rate('cf_positive_events')
        """,
    )
    rows = db.fetch_rows(t"""
        FROM cf_work.health_metrics({traffic:literal}, {hit_rate:literal}, {old_model.name})
        ORDER BY measure = 'hit_rate', measure
    """)
    return [_HealthMetric(*row) for row in rows]


def _describe_anomaly(metric: _HealthMetric) -> str:
    when = f"on {metric.day}" if metric.day else "since the last build"
    if wording := SHARE_WORDINGS.get(metric.name):
        comparison = "" if metric.typical is None else f", where {metric.typical:.0%} is usual"
        return f"{metric.observed:.0%} {wording.subject.format(when=when)}{comparison}. {wording.likely_cause}"
    volume = f"Users have {metric.observed:,.0f} new events {when}"
    if metric.observed > (metric.typical or 0):
        return f"{volume}, where a busy day has {metric.typical:,.0f}. Some may have been loaded twice."
    return f"{volume}, where a quiet day has {metric.typical:,.0f}. Some may be missing."


def _enforce_check(problems: list[str], check: bool | None, *, has_collapsed: bool) -> None:
    details = " ".join(problems)
    if has_collapsed and check is not False:
        raise CheckError(
            t"The new model has collapsed, so the old model stays. {details} "
            t"Load the missing events, or correct them. If the loss is intended, repeat with {Option('check', False)}."
        )
    if problems and check:
        raise CheckError(
            t"The build failed its check, so the old model stays. {details} "
            t"Correct or delete those events. If they are valid, build once without {Option('check')}."
        )


def _summarize_build(report: BuildReport, elapsed_seconds: float) -> dict[str, object]:
    """Return the columns of `build_log` that describe the new model."""
    return {
        "events": report.events,
        "users": report.users,
        "items": report.items,
        "neighbors": report.neighbors,
        "settings": str(report.settings),
        "seconds": round(elapsed_seconds, 3),
        "problems": " ".join(report.problems) or None,
    }


def _record_build(db: Database, log_row: dict[str, object], status: Literal["ok", "warned", "refused"]) -> None:
    row = log_row | {"status": status, "built_at": datetime.now(UTC).replace(tzinfo=None, microsecond=0)}
    columns = join_sql(", ", (t"{column:id}" for column in row))
    values = join_sql(", ", (t"{value}" for value in row.values()))
    db.execute(t"INSERT INTO cf_work.build_log ({columns}) VALUES ({values})")
