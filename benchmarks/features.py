"""The speed of every measure, command and list rule, and of rating prediction and metrics against peer libraries."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
lazy import ranx
lazy import surprise

from benchmarks import datasets
from benchmarks.databases import PLAIN_OPTIONS, copy_database, ensure_built_database, reset_database
from benchmarks.datasets import ONLINE_RETAIL, WORK_DIRECTORY, get_public_path
from benchmarks.formatting import format_duration, format_ratio, format_relative_duration, format_table
from benchmarks.timing import (
    call_in_subprocess,
    measure_cli_time,
    measure_median_time,
    measure_time,
    measure_warm_time,
    read_peak_megabytes,
)
from itemcf_db import Recommender
from itemcf_db.database.quoting import render_sql
from itemcf_db.training.similarity.measures import get_built_in_macros

OUTPUT_PATH = WORK_DIRECTORY / "lists.parquet"
REPORT_PATH = WORK_DIRECTORY / "report.html"
PATH_PLACEHOLDERS = {"OUT": OUTPUT_PATH, "PAGE": REPORT_PATH}
INTERFACES = ("CLI", "Python", "SQL")


class Operation(NamedTuple):
    """The same operation in each of INTERFACES."""

    command_line: str
    call: Callable[[Recommender], object]
    query: str | None = None


OPERATIONS = (
    Operation("recommend --user 42", lambda rec: rec.recommend(42), "FROM recommend(42)"),
    Operation(
        "recommend --item 50 --item 1", lambda rec: rec.recommend(items=[50, 1]), "FROM recommend_for_items([50, 1])"
    ),
    Operation("similar --item 50", lambda rec: rec.similar(50), "FROM similar_items(50)"),
    Operation("explain --user 42 --item 50", lambda rec: rec.explain(42, 50), "FROM explain_score(42, 50)"),
    Operation("predict --user 42 --item 50", lambda rec: rec.predict(42, 50), "FROM predict_rating(42, 50)"),
    Operation("info", lambda rec: rec.info()),
    Operation("build", lambda rec: rec.build()),  # `build` and `evaluate` inherit the stored plain model's settings.
    Operation("export recommendations OUT", lambda rec: rec.export("recommendations", OUTPUT_PATH)),
    Operation("export neighbors OUT", lambda rec: rec.export("neighbors", OUTPUT_PATH), "FROM neighbors"),
    Operation("evaluate", lambda rec: rec.evaluate()),
    Operation("report PAGE", lambda rec: rec.report(REPORT_PATH)),
)


def _load_movielens(database: Path | None = None) -> Recommender:
    recommender = Recommender(database)
    recommender.load_ratings(get_public_path("ml-1m/ratings.dat"))
    recommender.load_items(get_public_path("ml-1m/movies.dat"))
    return recommender


def _build_movielens_database() -> Path:
    database = reset_database("movielens")
    with _load_movielens(database) as recommender:
        recommender.build(**PLAIN_OPTIONS)
    return database


def _build_retail_database() -> Path:
    database = reset_database("retail")
    with Recommender(database) as recommender:
        recommender.load_clicks(get_public_path(ONLINE_RETAIL))
        recommender.load_items(get_public_path(ONLINE_RETAIL))
        recommender.sql("UPDATE items SET categories = left(item_id, 3)", write=True)
        recommender.build(**PLAIN_OPTIONS)
    return database


def run_builds() -> str:
    """Build every measure on ML-1M, with every rating as a positive interaction."""
    build_seconds = {}
    query_seconds = {}
    with _load_movielens() as recommender:
        for name, measure in get_built_in_macros().items():
            if name in ("none", "auto", "text"):
                continue
            build_seconds[name] = measure_warm_time(partial(recommender.build, similarity=name, min_rating="none"), 3)
            one_item_query = render_sql(t"FROM {measure.macro:sql}() WHERE item_id = '50'")
            query_seconds[name] = measure_time(partial(recommender.sql, one_item_query))
    rows = [
        [
            f"`{name}`",
            format_duration(seconds),
            format_ratio(seconds / build_seconds["cooccurrence"]),
            format_duration(query_seconds[name]),
        ]
        for name, seconds in build_seconds.items()
    ]
    return format_table(["measure", "`build`", "time over `cooccurrence`", "one item's pairs, in SQL"], rows)


def run_commands() -> str:
    databases = {"ML-1M": _build_movielens_database(), "20M": copy_database(ensure_built_database("20M", "plain"))}
    cells_by_command = defaultdict(list)
    evaluate_ratios = []
    for dataset, database in databases.items():
        cli_seconds = {}
        for operation in OPERATIONS:
            command_line = operation.command_line
            if dataset == "20M" and command_line.startswith("predict"):  # This data set has no ratings.
                cells_by_command[command_line] += [""] * len(INTERFACES)
                continue
            seconds = _measure_operation(operation, database, warm_up=dataset == "ML-1M")
            cli_seconds[command_line] = seconds["CLI"]
            cells_by_command[command_line] += [
                format_duration(seconds[interface]) if interface in seconds else "" for interface in INTERFACES
            ]
        ratio = cli_seconds["evaluate"] / (cli_seconds["build"] + cli_seconds["export recommendations OUT"])
        evaluate_ratios.append(f"{format_ratio(ratio)} on {dataset}")
    header = ["command", *(f"{dataset}: {interface}" for dataset in databases for interface in INTERFACES)]
    table = format_table(header, [[f"`{command_line}`", *cells] for command_line, cells in cells_by_command.items()])
    return f"{table}\n\nThrough the CLI, `evaluate` over `build` plus `export` is {' and '.join(evaluate_ratios)}."


def _measure_operation(operation: Operation, database: Path, *, warm_up: bool) -> dict[str, float]:
    """Return the seconds of `operation` by interface. `warm_up` applies to Python."""
    seconds = {}
    measure = measure_warm_time if warm_up else measure_median_time
    with Recommender(database) as recommender:
        seconds["Python"] = measure(partial(operation.call, recommender))
    arguments = [PATH_PLACEHOLDERS.get(argument, argument) for argument in shlex.split(operation.command_line)]
    seconds["CLI"] = measure_cli_time(*arguments, "--db", database)
    if operation.query:
        with duckdb.connect(database, read_only=True) as client:
            seconds["SQL"] = measure_median_time(lambda: client.sql(operation.query).to_arrow_table())
    return seconds


def run_rules() -> str:
    filters = {"where": "title NOT LIKE 'A%'", "exclude": 50}
    category_cap = {"max_per": {"categories": 3}}
    tight_category_cap = {"max_per": {"categories": 1}}
    category_penalty = {"category_penalty": 0.2}
    repeats = {"repeats": 5}
    all_rules = filters | category_cap | category_penalty | repeats
    rule_sets = {
        "no rules": {},
        "`--where`, `--exclude`": filters,
        "`--max-per categories=3`": category_cap,
        "`--category-penalty 0.2`": category_penalty,
        "`--repeats 5`": repeats,
        "all of them": all_rules,
        "`--max-per categories=1`": tight_category_cap,
        "all, with that cap": all_rules | tight_category_cap,
    }
    rows = {label: [label] for label in rule_sets}
    for database in (_build_retail_database(), _build_movielens_database()):
        with Recommender(database) as recommender:
            export = partial(recommender.export, "recommendations", OUTPUT_PATH)
            seconds = {label: measure_warm_time(partial(export, **rules)) for label, rules in rule_sets.items()}
        for label, row in rows.items():
            row.append(format_relative_duration(seconds[label], seconds["no rules"]))
    table = format_table(["`export recommendations`", "Online Retail", "ML-1M"], rows.values())

    globo_database = ensure_built_database("Globo", "plain")
    peaks = ", ".join(
        f"{call_in_subprocess(_measure_export_megabytes, globo_database, user_count):,.0f} MB for {user_count:,} users"
        for user_count in (30_000, 150_000, 300_000)
    )
    return f"{table}\n\nWith all rules and 100 items a list, an export from Globo peaks at {peaks}."


def _measure_export_megabytes(database: Path, user_count: int) -> float:
    rules = {"where": "stock > 0", "max_per": {"categories": 10}, "category_penalty": 0.2, "repeats": 5}
    with Recommender(database, read_only=True) as recommender:
        recommender.export("recommendations", OUTPUT_PATH, 100, users=range(user_count), **rules)
    return read_peak_megabytes()


def run_prediction() -> str:
    """Train on 80% of the ratings of ML-1M, and predict the rest."""
    ratings = datasets.read_movielens_ratings()
    test = ratings.sample(frac=0.2, random_state=0)
    train = ratings.drop(test.index)
    rows = [
        _compare_predictions(train, test, "msd", "mean", surprise.KNNBasic),
        _compare_predictions(train, test, "pearson_baseline", "baseline", surprise.KNNBaseline),
    ]
    return format_table(["K = 40, by item", "itemcf-db", "Surprise", "speed", "RMSE, ours / theirs"], rows)


def _compare_predictions(
    train: pd.DataFrame, test: pd.DataFrame, similarity: str, scoring: str, surprise_class: type
) -> list[str]:
    predictions = {}

    def predict_with_itemcf() -> None:
        with Recommender() as recommender:
            recommender.load_ratings(train)
            recommender.build(similarity=similarity, scoring=scoring, neighborhood="rated", k=40)
            predictions["itemcf"] = recommender.predict(pairs=test[["user_id", "item_id"]])["prediction"].to_numpy()

    def predict_with_surprise() -> None:
        model = surprise_class(k=40, sim_options={"name": similarity, "user_based": False}, verbose=False)
        model.fit(surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(1, 5))).build_full_trainset())
        test_rows = list(test.itertuples(index=False, name=None))
        predictions["surprise"] = [prediction.est for prediction in model.test(test_rows)]

    def format_rmse(library: str) -> str:
        squared_errors = (test["rating"] - predictions[library]) ** 2
        return f"{squared_errors.mean() ** 0.5:.4f}"

    itemcf_seconds = measure_warm_time(predict_with_itemcf)
    surprise_seconds = measure_time(predict_with_surprise)
    return [
        f"`{similarity}`, `{scoring}`",
        format_duration(itemcf_seconds),
        format_duration(surprise_seconds),
        format_ratio(surprise_seconds / itemcf_seconds),
        f"{format_rmse('itemcf')} / {format_rmse('surprise')}",
    ]


def run_metrics() -> str:
    """Compute seven ranking metrics of Gowalla's lists, from DataFrames."""
    ground_truth = pd.read_csv(get_public_path("gowalla/test.csv"))
    database = reset_database()
    with Recommender(database) as recommender:
        recommender.load_clicks(datasets.ensure_parquet("Gowalla"))
        recommender.build(**PLAIN_OPTIONS)
        lists = recommender.recommend_all(20)
    with duckdb.connect(database, read_only=True) as client:
        client.register("lists", lists).register("truth", ground_truth)
        sql_seconds = measure_warm_time(
            lambda: client.sql("FROM ranking_metrics('lists', 'truth', n := 20)").fetchall()
        )
    ranx_seconds = measure_warm_time(partial(_compute_ranx_metrics, lists, ground_truth))
    row = [format_duration(sql_seconds), format_duration(ranx_seconds), format_ratio(ranx_seconds / sql_seconds)]
    return format_table(["`ranking_metrics`", "ranx", "speed"], [row])


def _compute_ranx_metrics(lists: pd.DataFrame, ground_truth: pd.DataFrame) -> dict[str, float]:
    id_columns = {"q_id_col": "user_id", "doc_id_col": "item_id"}
    qrels = ranx.Qrels.from_df(_cast_ids_to_text(ground_truth).assign(score=1), **id_columns)
    run = ranx.Run.from_df(_cast_ids_to_text(lists).astype({"score": float}), **id_columns)
    metrics = [f"{name}@20" for name in ("precision", "recall", "f1", "hit_rate", "mrr", "map", "ndcg")]
    return ranx.evaluate(qrels, run, metrics)


def _cast_ids_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    """ranx requires id columns with the dtype `object`."""
    return frame.assign(**{column: frame[column].astype(str).astype(object) for column in ("user_id", "item_id")})
