"""Next-item and next-basket prediction under the protocols of published sequential models, with `--fit-for last`.

With `is_validation`, every split ends one step earlier, so that no test answer is read.
"""

import gzip
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import get_public_path
from benchmarks.formatting import format_table
from itemcf_db import Recommender

VALIDATION_SESSION_SHARE = 0.1


class Task(NamedTuple):
    train: pd.DataFrame
    later: pd.DataFrame | None  # It is loaded after the build, so it extends the histories and changes no table.
    answers: pd.DataFrame
    list_length: int
    allows_repeats: bool


def run_next_item(task_names: Sequence[str] = (), *, is_validation: bool = False) -> str:
    rows = []
    for name in task_names or TASKS:
        create_task, metric_names = TASKS[name]
        task = create_task(is_validation)
        metrics = _evaluate_task(task)
        label = " / ".join(f"{metric}@{task.list_length}" for metric in metric_names)
        values = " / ".join(f"{metrics[metric]:.4f}" for metric in metric_names)
        rows.append([name, label, values])
    return format_table(["data", "metric", "`--fit-for last`"], rows)


def _evaluate_task(task: Task) -> dict[str, float]:
    """Return the metrics, which are computed here so that they are independent of `evaluate`."""
    with Recommender() as recommender:
        recommender.load_clicks(task.train)
        recommender.build(fit_for="last")
        if task.later is not None:
            recommender.load_clicks(task.later)
        users = task.answers["user_id"].unique()
        lists = recommender.recommend_all(
            users=users.tolist(), n=task.list_length, repeats=task.list_length if task.allows_repeats else 0
        )
    hits = lists.astype({"user_id": int, "item_id": int}).merge(task.answers, on=["user_id", "item_id"])
    answer_counts = task.answers["user_id"].value_counts()
    totals = {
        "HR": len(hits),
        "NDCG": (1 / np.log2(hits["rank"] + 1)).sum(),
        "MRR": (1 / hits["rank"]).sum(),
        "recall": (1 / hits["user_id"].map(answer_counts)).sum(),
    }
    return {metric: total / len(users) for metric, total in totals.items()}


def _read_sequences(relative_path: str) -> list[list[int]]:
    with gzip.open(get_public_path(relative_path), "rt") as lines:
        return [[int(item) for item in line.split()[1:]] for line in lines]


def _to_frame(sequences: list[list[int]], first_user: int = 0) -> pd.DataFrame:
    rows = [(user, item) for user, items in enumerate(sequences, first_user) for item in items]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def _create_leave_one_out(name: str, is_validation: bool) -> Task:
    """Build on all but each user's last two items, load the first of those, and test the last."""
    sequences = _read_sequences(f"sequences/{name}.txt.gz")
    if is_validation:
        sequences = [items[:-1] for items in sequences]
    return Task(
        train=_to_frame([items[:-2] for items in sequences]),
        later=_to_frame([items[-2:-1] for items in sequences]),
        answers=_to_frame([items[-1:] for items in sequences]),
        list_length=10,
        allows_repeats=False,
    )


def _create_session_task(name: str, is_validation: bool) -> Task:
    """Each question is a prefix of a later session, and is loaded as a new user."""
    sessions = _read_sequences(f"sessions/{name}.train.txt.gz")
    if is_validation:
        train_count = int(len(sessions) * (1 - VALIDATION_SESSION_SHARE))
        questions = [items[:end] for items in sessions[train_count:] for end in range(2, len(items) + 1)]
        sessions = sessions[:train_count]
    else:
        questions = _read_sequences(f"sessions/{name}.test.txt.gz")
    return Task(
        train=_to_frame(sessions),
        later=_to_frame([items[:-1] for items in questions], len(sessions)),
        answers=_to_frame([items[-1:] for items in questions], len(sessions)),
        list_length=20,
        allows_repeats=True,
    )


def _create_basket_task(is_validation: bool) -> Task:
    """Build on all but each user's last basket, and test that one. The baskets have numbers, but no times."""
    rows = pd.read_csv(get_public_path("instacart/baskets.csv.gz")).rename(columns={"basket_number": "basket_id"})
    is_test = rows.pop("is_test")
    if is_validation:
        rows = rows[~is_test]
        is_test = rows["basket_id"] == rows.groupby("user_id")["basket_id"].transform("max")
    return Task(rows[~is_test], None, rows.loc[is_test, ["user_id", "item_id"]], list_length=10, allows_repeats=True)


TASKS: dict[str, tuple[Callable[[bool], Task], tuple[str, ...]]] = {
    **{
        name: (partial(_create_leave_one_out, name.lower()), ("HR", "NDCG"))
        for name in ("Beauty", "Sports", "Yelp", "ML-1M")
    },
    **{name: (partial(_create_session_task, name.lower()), ("HR", "MRR")) for name in ("Diginetica", "Tmall")},
    "Instacart": (_create_basket_task, ("recall",)),
}
