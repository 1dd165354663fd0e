"""The inputs: public data sets from ITEMCF_DATASETS and seeded synthetic ones, cached as Parquet files."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

# The peers' processes import this module, and their memory must not include itemcf_db.
lazy from itemcf_db.database.quoting import render_sql

WORK_DIRECTORY = Path(os.environ.get("ITEMCF_BENCH_DIR") or Path(tempfile.gettempdir()) / "itemcf-db-benchmarks")
ONLINE_RETAIL = "online-retail/online_retail.csv.gz"
GLOBO = "globo/clicks.parquet"
SPAN_DAYS = 720
START_EPOCH_SECONDS = 1_600_000_000
DAY_SECONDS = 86400
MAX_USER_ITEMS = 9000
ROWS_PER_CHUNK = 2_000_000


def get_public_path(relative_path: str) -> Path:
    if "ITEMCF_DATASETS" not in os.environ:
        raise SystemExit(
            "Set ITEMCF_DATASETS to the directory of the public data sets; see docs/internals/benchmarks.md."
        )
    return Path(os.environ["ITEMCF_DATASETS"]).resolve() / relative_path


def generate_interactions(row_count: int, user_count: int, item_count: int) -> pd.DataFrame:
    """Return about `row_count` distinct pairs, sorted by user, with log-normal activity and Zipf-like popularity."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, user_count)
    cumulative_popularity = np.cumsum((np.arange(item_count) + 40.0) ** -1.25)
    item_id_by_rank = rng.permutation(item_count) + 1
    history_lengths = np.rint(activity * row_count / activity.sum())
    history_lengths = np.clip(history_lengths, 1, min(item_count, MAX_USER_ITEMS)).astype(np.int64)
    chunks = []
    for chunk_users in np.array_split(np.arange(user_count), 1 + row_count // ROWS_PER_CHUNK):
        # Oversample each user's items, remove the duplicates, and truncate to the history length.
        lengths = history_lengths[chunk_users]
        drawn_users = np.repeat(chunk_users, lengths * 2 + lengths**2 // 600 + 2)
        drawn_ranks = np.searchsorted(cumulative_popularity, rng.random(len(drawn_users)) * cumulative_popularity[-1])
        users, ranks = np.divmod(pd.unique(drawn_users * item_count + drawn_ranks), item_count)
        position_in_history = np.arange(len(users)) - np.searchsorted(users, users)
        is_kept = position_in_history < history_lengths[users]
        chunks.append(np.sort(users[is_kept] * (item_count + 1) + item_id_by_rank[ranks[is_kept]]))
    user_indices, item_ids = np.divmod(np.concatenate(chunks), item_count + 1)
    return pd.DataFrame({"user_id": user_indices + 1, "item_id": item_ids})


def generate_movielens_like(million_rows: int) -> pd.DataFrame:
    """At 20 million rows, this has the shape of MovieLens-20M. The item count grows with the root of the row count."""
    item_count = int(27_000 * (million_rows / 20) ** 0.5)
    return generate_interactions(million_rows * 10**6, 6_900 * million_rows, item_count)


def read_movielens_ratings() -> pd.DataFrame:
    ratings = pd.read_csv(get_public_path("ml-1m/ratings.dat"), sep=":", usecols=[0, 2, 4], header=None)
    return ratings.set_axis(["user_id", "item_id", "rating"], axis=1)


def _read_movielens_pairs() -> pd.DataFrame:
    return read_movielens_ratings()[["user_id", "item_id"]]


def _read_globo_pairs() -> pd.DataFrame:
    clicks = pd.read_parquet(get_public_path(GLOBO), columns=["user_id", "click_article_id"])
    return clicks.rename(columns={"click_article_id": "item_id"})


def _generate_many_items() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return pd.DataFrame({"user_id": np.arange(3_000_000) // 10, "item_id": rng.integers(0, 10**6, 3_000_000)})


def _generate_few_items() -> pd.DataFrame:
    user_ids, item_ids = np.nonzero(np.random.default_rng(2).random((30_000, 100)) < 0.85)
    return pd.DataFrame({"user_id": user_ids, "item_id": item_ids})


def _generate_long_ids() -> pd.DataFrame:
    frame = generate_movielens_like(2)
    return pd.DataFrame(
        {column: f"urn:example:catalog:{column}:" + frame[column].astype(str).str.zfill(24) for column in frame}
    )


def _generate_heavy_user() -> pd.DataFrame:
    frame = generate_interactions(1_000_000, 50_000, 20_000)
    heavy_user_rows = pd.DataFrame({"user_id": 0, "item_id": frame["item_id"].unique()[:9_500]})
    return pd.concat([frame, heavy_user_rows], ignore_index=True)


def _generate_timed_text_ids() -> pd.DataFrame:
    frame = _shuffle_rows(generate_movielens_like(5))
    offsets = np.random.default_rng(3).integers(0, SPAN_DAYS * DAY_SECONDS, len(frame))
    return pd.DataFrame(
        {
            "user_id": "u-" + frame["user_id"].astype(str),
            "item_id": "i-" + frame["item_id"].astype(str),
            "timestamp": pd.to_datetime(START_EPOCH_SECONDS + offsets, unit="s"),
        }
    )


def _shuffle_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(frac=1, random_state=0, ignore_index=True)


DATASET_FACTORIES: dict[str, Callable[[], pd.DataFrame]] = {
    "ML-1M": _read_movielens_pairs,
    "Globo": _read_globo_pairs,
    "Gowalla": lambda: pd.read_csv(get_public_path("gowalla/train.csv")),
    "1M": partial(generate_movielens_like, 1),
    "10M": partial(generate_movielens_like, 10),
    "20M": partial(generate_movielens_like, 20),
    "100M": partial(generate_movielens_like, 100),
    "a million items": _generate_many_items,
    "100 items": _generate_few_items,
    "long text ids": _generate_long_ids,
    "one heavy user": _generate_heavy_user,
    "300,000 items": lambda: _shuffle_rows(generate_interactions(5_000_000, 700_000, 300_000)),
    "23M shuffled": lambda: _shuffle_rows(generate_movielens_like(23)),
    "timed text ids": _generate_timed_text_ids,
}


def ensure_parquet(dataset: str) -> Path:
    """Return the Parquet file of `dataset`, and write it first if it is not cached."""
    path = WORK_DIRECTORY / f"{dataset.replace(' ', '-')}.parquet"
    if not path.exists():
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".part")
        DATASET_FACTORIES[dataset]().to_parquet(temporary_path, index=False)
        temporary_path.replace(path)
    return path


def ensure_timed_parquet(dataset: str) -> Path:
    """Return a Parquet file of `dataset` with timestamps, oldest first. The public copy of ML-1M has no timestamps."""
    if dataset == "Globo":
        return get_public_path(GLOBO)
    if dataset == "ML-1M":
        return ensure_parquet(dataset)
    path = WORK_DIRECTORY / f"{dataset}-timed.parquet"
    if not path.exists():
        # Each item has a random release day. The delay of its events is gamma-distributed, with a mode of 5 to 60
        # days. A day past the end of the span wraps around.
        first_uniform = t"(hash(item_id, user_id, 1) % 1000000 + 1) / 1e6"
        second_uniform = t"(hash(item_id, user_id, 2) % 1000000 + 1) / 1e6"
        day = t"hash(item_id) % {SPAN_DAYS} - (5 + hash(item_id, 3) % 56) * ln({first_uniform} * {second_uniform})"
        columns = t"*, {START_EPOCH_SECONDS} + (({day}) % {SPAN_DAYS} * {DAY_SECONDS})::BIGINT AS timestamp"
        # `project` takes a subclass of `str`, such as `Sql`, for a column name.
        events = read_relation(dataset).project(str(render_sql(columns))).order("timestamp, user_id, item_id")
        events.write_parquet(str(path), use_tmp_file=True)
    return path


def ensure_csv(dataset: str) -> Path:
    path = ensure_parquet(dataset).with_suffix(".csv")
    if not path.exists():
        read_relation(dataset).write_csv(str(path), use_tmp_file=True)
    return path


def read_frame(dataset: str) -> pd.DataFrame:
    return pd.read_parquet(ensure_parquet(dataset))


def read_relation(dataset: str) -> duckdb.DuckDBPyRelation:
    return duckdb.read_parquet(str(ensure_parquet(dataset)))


def count_self_join_rows(dataset: str) -> int:
    """Return the row count of a self-join on user_id: the sum of each user's squared event count."""
    event_counts = read_relation(dataset).aggregate("count(*) AS event_count", "user_id")
    return int(event_counts.aggregate("sum(event_count * event_count)").fetchall()[0][0])
