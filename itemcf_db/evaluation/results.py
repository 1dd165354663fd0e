"""Aggregates the metrics of all folds into one row per model and baseline."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.evaluation.backtest import Backtest, Metrics
from itemcf_db.evaluation.scratch import attach_memory_database

type ResultRow = dict[str, Any]

# If one of these list rules is set, each model gets another row with the rule disabled by this value.
ABLATED_RULES: frozendict[str, Any] = frozendict(boost={}, new=0)


def format_ablation_name(model_name: str, rule: str) -> str:
    """Return the name of the row that has the metrics of `model_name` without the list rule `rule`."""
    return f"{model_name} without {rule}"


class ResultCollector:
    """Collects the metrics of each fold, by row name. A row is a baseline unless it is in `model_names`."""

    def __init__(self, db: Database, user_metrics_table: Sql, model_names: Collection[str]) -> None:
        self._db = db
        self._user_metrics_table = user_metrics_table
        self._model_names = list(model_names)
        self._settings: dict[str, str] = {}
        self._fold_metrics: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._user_counts: Counter[str] = Counter()
        self._repeat_shares: list[float] = []

    @property
    def repeat_share(self) -> float:
        """The mean of `Holdout.repeat_share` over the folds."""
        return fmean(self._repeat_shares)

    def add_fold(self, backtest: Backtest) -> None:
        self._user_counts.update(backtest.user_counts)
        self._repeat_shares.append(backtest.holdout.repeat_share)

    def add_user_metrics(self, name: str, fold_index: int, scratch_db: Database, user_metrics: Sql) -> None:
        """Copy the rows of `user_metrics`, a temporary table of `scratch_db`."""
        query = t"""
            SELECT {name} AS name, {self._is_baseline(name)} AS is_baseline, {fold_index} AS fold, *
            FROM {user_metrics}
        """
        scratch_db.execute(t"""
            CREATE TABLE IF NOT EXISTS {self._user_metrics_table} AS {query} LIMIT 0;
            INSERT INTO {self._user_metrics_table} {query};
        """)

    def add_fold_metrics(self, name: str, settings: str, metrics: Metrics) -> None:
        """Record `metrics` that have one value per fold, and the `settings` to display in the row `name`."""
        self._settings[name] = settings
        for metric, value in metrics.items():
            if value is not None:
                self._fold_metrics[name][metric].append(value)

    def compute_rows(self, primary_metric: str) -> list[ResultRow]:
        """Return the rows of `model_names`, then the baselines'. The gains refer to `primary_metric`."""
        summaries = self._db.fetch_records(t"""
            WITH cf_test_cases AS (SELECT *, {primary_metric:id} AS metric_value FROM {self._user_metrics_table})
            FROM cf_work.summarize_user_metrics('cf_test_cases')
        """)
        summary_by_name = {summary["name"]: summary for summary in summaries}
        rows = []
        for name in sorted(self._settings, key=self._get_row_position):
            user_means = summary_by_name.get(name, {})  # A model that only predicts ratings has none.
            fold_means = {metric: fmean(values) for metric, values in self._fold_metrics[name].items()}
            rows.append(
                {"name": name, "settings": self._settings[name], **user_means, **self._user_counts, **fold_means}
            )
        return rows

    def compute_gains_over(self, reference_name: str, primary_metric: str) -> dict[str, ResultRow]:
        """Return, by row name, the paired gain over the row `reference_name`, where it has a confidence interval."""
        gains = self._db.fetch_records(t"""
            WITH cf_test_cases AS (
                SELECT * REPLACE (name = {reference_name} AS is_baseline), {primary_metric:id} AS metric_value
                FROM {self._user_metrics_table}
            )
            FROM cf_work.compare_to_baseline('cf_test_cases') WHERE gain_low IS NOT NULL
        """)
        return {gain["name"]: gain for gain in gains}

    def _is_baseline(self, name: str) -> bool:
        return name not in self._model_names

    def _get_row_position(self, name: str) -> int:
        return len(self._model_names) if self._is_baseline(name) else self._model_names.index(name)


@contextmanager
def open_result_collector(db: Database, model_names: Collection[str]) -> Iterator[ResultCollector]:
    """The per-user metrics are stored in an attached database, which every scratch connection can write to."""
    with attach_memory_database(db, "cf_results") as database_name:
        yield ResultCollector(db, render_sql(t"{database_name:id}.main.user_metrics"), model_names)
