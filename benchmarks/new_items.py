"""The recall of `--new` on cold-start items, and the overall ndcg that its quota costs, on a split by time."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.databases import load_public_events
from benchmarks.datasets import ONLINE_RETAIL, get_public_path
from benchmarks.formatting import format_table
from itemcf_db import Recommender
from itemcf_db.database.quoting import Sql, render_sql
from itemcf_db.evaluation.sampling import format_decimal

LIST_LENGTH = 5


class CatalogDataset(NamedTuple):
    events_file: str
    catalog_file: str
    event_table: Sql
    time_column: Sql
    is_positive: Sql  # A condition on the rows of `event_table`.


CATALOG_DATASETS = {
    "Online Retail": CatalogDataset(ONLINE_RETAIL, ONLINE_RETAIL, Sql("clicks"), Sql("clicked_at"), Sql("weight > 0")),
    "MovieTweetings": CatalogDataset(
        "movietweetings/ratings.dat", "movietweetings/movies.dat", Sql("ratings"), Sql("rated_at"), Sql("rating >= 5")
    ),
}
# Each segment is a condition on the table `item_segments`.
ITEM_SEGMENTS = {
    "under 5 users": Sql("user_count < 5"),
    "under 5 users, and taken later": Sql("user_count < 5 AND is_in_ground_truth"),
    "no events": Sql("user_count = 0"),
}


def run_new_items(
    dataset_names: Sequence[str] = tuple(CATALOG_DATASETS), holdout_quantiles: tuple[float, float] = (0.8, 1.0)
) -> str:
    """The constants of `--new` were selected with `holdout_quantiles=(0.64, 0.8)`."""
    recall_rows = []
    ndcg_rows = []
    for name in dataset_names:
        dataset = CATALOG_DATASETS[name]
        with load_public_events(dataset.events_file) as recommender:
            recommender.load_items(get_public_path(dataset.catalog_file))
            ndcg = recommender.evaluate(new=1).set_index("name")["ndcg"]
            ndcg_rows.append([name, f"{ndcg['model without new']:.4f}", f"{ndcg['model']:.4f}"])
            _hold_out_period(recommender, dataset, *holdout_quantiles)
            recommender.build()  # This is the first build, so the deleted events do not count as a collapse.
            for label, condition in ITEM_SEGMENTS.items():
                recall_rows.append([f"{name}, {label}", *_evaluate_segment(recommender, condition)])
    recall_header = [
        f"recall@{LIST_LENGTH} among the items with",
        "items",
        "users",
        "random",
        "the score",
        f"`--new {LIST_LENGTH}`",
    ]
    ndcg_header = ["ndcg@10 among all items", "the default", "`--new 1`"]
    return f"{format_table(recall_header, recall_rows)}\n\n{format_table(ndcg_header, ndcg_rows)}"


def _hold_out_period(
    recommender: Recommender, dataset: CatalogDataset, start_quantile: float, end_quantile: float
) -> None:
    """Delete the events after `start_quantile` of the timestamps, and create `ground_truth` and `item_segments`.

    The ground truth is the known users' positive interactions with unseen items, up to `end_quantile`.
    """
    events = dataset.event_table
    time = dataset.time_column
    statements = t"""
        DELETE FROM {events} WHERE user_id IS NULL;

        CREATE TABLE holdout_period AS
        SELECT quantile_disc({time}, {format_decimal(start_quantile)}) AS starts_after,
            quantile_disc({time}, {format_decimal(end_quantile)}) AS ends_at
        FROM {events};

        CREATE TABLE holdout_pairs AS
        SELECT DISTINCT user_id, item_id FROM {events}, holdout_period
        WHERE {time} > starts_after AND {time} <= ends_at AND {dataset.is_positive};

        DELETE FROM {events} WHERE {time} > (SELECT starts_after FROM holdout_period);

        CREATE TABLE ground_truth AS
        FROM holdout_pairs
        SEMI JOIN (FROM {events} WHERE {dataset.is_positive}) USING (user_id)
        ANTI JOIN {events} USING (user_id, item_id);

        CREATE TABLE item_segments AS
        SELECT item_id, count(DISTINCT user_id) AS user_count,
            item_id IN (SELECT item_id FROM ground_truth) AS is_in_ground_truth
        FROM items LEFT JOIN {events} USING (item_id) GROUP BY item_id;
    """
    recommender.sql(render_sql(statements), write=True)


def _evaluate_segment(recommender: Recommender, condition: Sql) -> list[str]:
    """Return the cells of one row. Both the lists and the ground truth are restricted to the segment's items."""
    is_in_segment = render_sql(t"item_id IN (SELECT item_id FROM item_segments WHERE {condition})")
    ground_truth = recommender.sql(render_sql(t"FROM ground_truth WHERE {is_in_segment}"))
    item_count = len(recommender.sql(render_sql(t"FROM items WHERE {is_in_segment}")))
    user_ids = ground_truth["user_id"].unique().tolist()
    recalls = [LIST_LENGTH / item_count]  # The expected recall of a random list.
    for cold_start_quota in (0, LIST_LENGTH):
        lists = recommender.recommend_all(LIST_LENGTH, users=user_ids, where=str(is_in_segment), new=cold_start_quota)
        merged = ground_truth.merge(lists[["user_id", "item_id"]].astype(str), how="left", indicator=True)
        is_hit = merged["_merge"] == "both"
        recalls.append(is_hit.groupby(merged["user_id"]).mean().mean())
    return [f"{item_count:,}", f"{len(user_ids):,}", *(f"{recall:.3f}" for recall in recalls)]
