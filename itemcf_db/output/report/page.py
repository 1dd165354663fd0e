"""Queries the contents of the HTML report, and renders them with the template page.html."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.errors import OptionError
from itemcf_db.evaluation import experiments
from itemcf_db.evaluation.evaluator import evaluate_models
from itemcf_db.filesystem.atomic import write_atomically
from itemcf_db.messages import CLI_STYLE
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.execution import RunOptions
from itemcf_db.options.rules import ListRules
from itemcf_db.output.files import validate_output_path
from itemcf_db.output.report import charts
from itemcf_db.progress import progress_step
from itemcf_db.ranking import sql_backend
from itemcf_db.ranking.rows import Recommendation
from itemcf_db.training.report import format_duration

SAMPLE_USER_COUNT = 4
SAMPLE_LIST_LENGTH = 6
EVALUATION_LIST_LENGTH = 10
MAX_EXPERIMENTS = 3
METRICS = ("precision", "recall", "ndcg", "mrr", "coverage", "diversity", "rmse")

type Records = list[dict[str, Any]]


class UserSegment(NamedTuple):
    label: str
    user_count: int
    scores: dict[str, float]  # The primary metric, by the name of the model or baseline.


class SampleList(NamedTuple):
    user_id: str
    event_count: int
    recommendations: list[Recommendation]


class ExperimentSection(NamedTuple):
    name: str
    variants: Records
    lifts: list[experiments.Lift]
    problems: list[str]
    chart: str | None


def write_report(db: Database, model: Model, path: str | os.PathLike[str], run: RunOptions) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError(t"The report is an HTML page, so the output path {str(path)!r} must end in .html.")
    output_path = validate_output_path(db, path)
    with progress_step("Writing the report"):
        page = _render_page(db, model, run)
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_text(page, "utf-8")


def format_significant_digits(value: float | None, digit_count: int = 3) -> str:
    """Format `value` with `digit_count` significant digits and no exponent, as in 0.250 and 0.00140."""
    if value is None:
        return ""
    if value == 0:
        return "0"
    rounded_value = Decimal(f"{value:#.{digit_count}g}")
    return f"{rounded_value:f}"


def _render_page(db: Database, model: Model, run: RunOptions) -> str:
    results: Records = []
    evaluation_error = ""
    try:
        results = _fetch_or_run_evaluation(db, model, run)
    except OptionError as error:
        evaluation_error = error.render(CLI_STYLE)

    schema = model.schema
    trials = db.fetch_records("FROM tuning_trials QUALIFY run = max(run) OVER () ORDER BY score DESC, trial")
    periods = db.fetch_rows(t"FROM {schema}.timeline()")
    trend_half_life = model.stats.trend_half_life

    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters["significant_digits"] = format_significant_digits
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.render(
        info=db.fetch_records(t"FROM {schema}.database_info({model.name})")[0],
        settings=str(model.settings),
        results=results,
        evaluation_error=evaluation_error,
        metrics=[metric for metric in METRICS if any(row.get(metric) is not None for row in results)],
        baseline_chart=charts.plot_baseline_comparison(results) if results else None,
        experiments=[
            _build_experiment_section(db, name) for name in experiments.list_experiments(db)[:MAX_EXPERIMENTS]
        ],
        user_segments=_build_user_segments(results),
        signals=db.fetch_records(t"FROM {schema}.signal_weights ORDER BY abs(weight) DESC, name"),
        trend_half_life=format_duration(trend_half_life) if trend_half_life else None,
        activity_chart=charts.plot_user_activity(db.fetch_rows(t"FROM {schema}.user_activity()")),
        long_tail_chart=charts.plot_long_tail(db.fetch_rows(t"FROM {schema}.long_tail()")),
        timeline_chart=charts.plot_timeline(periods) if len(periods) > 1 else None,
        trials=trials,
        trials_chart=charts.plot_tuning_trials(trials) if trials else None,
        samples=_fetch_sample_lists(db, model),
    )


def _fetch_or_run_evaluation(db: Database, model: Model, run: RunOptions) -> Records:
    """Return the latest stored evaluation of `model` on the current data, or run one with the default split."""
    if stored_results := db.fetch_records(t"FROM cf_work.latest_evaluation({str(model.settings)})"):
        return stored_results
    return evaluate_models(db, {"model": model.settings}, SplitOptions(), EVALUATION_LIST_LENGTH, ListRules(), run)


def _build_experiment_section(db: Database, name: str) -> ExperimentSection:
    variants = db.fetch_records(t"FROM {experiments.store_results(db, name)}")
    lifts = experiments.list_lifts(variants)
    problems = [problem.render(CLI_STYLE) for problem in experiments.list_problems(variants)]
    return ExperimentSection(name, variants, lifts, problems, charts.plot_lifts(lifts) if lifts else None)


def _build_user_segments(results: Records) -> list[UserSegment]:
    """Split the primary metric into known users and cold-start users, if the test set had both."""
    known_scores = {row["name"]: row["for_known"] for row in results if row.get("for_known") is not None}
    cold_scores = {row["name"]: row["for_cold"] for row in results if row.get("for_cold") is not None}
    if not known_scores or not cold_scores:
        return []
    cold_count = results[0]["users_cold"]
    known_count = results[0]["users_tested"] - cold_count
    return [UserSegment("Known users", known_count, known_scores), UserSegment("New users", cold_count, cold_scores)]


def _fetch_sample_lists(db: Database, model: Model) -> list[SampleList]:
    """Return the lists of a few users, from the least active to the most active."""
    if model.settings.neighborhood == "rated":  # Such a model only predicts ratings.
        return []
    samples = []
    for user_id, event_count in db.fetch_rows(t"FROM {model.schema}.sample_users({SAMPLE_USER_COUNT})"):
        recommendations = sql_backend.fetch_recommendations(
            db, model, user_id, session_items=(), list_length=SAMPLE_LIST_LENGTH, why=True, rules=ListRules()
        )
        samples.append(SampleList(user_id, event_count, recommendations))
    return samples
