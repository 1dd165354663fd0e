"""Results as pandas DataFrames. A column has the same dtype in the result of every method."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from itemcf_db.database.quoting import Sql
from itemcf_db.ranking.batch import BatchRecommender, Entity
from itemcf_db.ranking.pair_scorer import Rows
from itemcf_db.ranking.rows import ORIGINS, parse_integer_id

ORIGIN_DTYPE = pd.CategoricalDtype(list(ORIGINS))
TEXT_DTYPE = pd.StringDtype(na_value=np.nan)
NUMERIC_DTYPES = frozendict(row=np.int32, rank=np.int32, support=np.int32, score=np.float32, similarity=np.float32)


def build_list_frame(columns: Mapping[str, Sequence[Any]], has_integer_ids: bool) -> pd.DataFrame:
    """Return one list of recommendations or neighbors as a frame."""
    arrays: dict[str, Any] = {}
    for name, values in columns.items():
        if has_integer_ids and name.endswith("_id"):
            has_text_id = str in map(type, values)  # An item without events may have a text id among the integers.
            arrays[name] = np.array(values, object if has_text_id else np.int64)
        elif name in NUMERIC_DTYPES:
            arrays[name] = np.array(values, NUMERIC_DTYPES[name])
        elif name == "origin":
            arrays[name] = _decode_origins(np.array(list(map(ORIGINS.index, values)), np.int8))
        else:
            arrays[name] = pd.array(values, TEXT_DTYPE)
    return pd.DataFrame(arrays, copy=False)


def build_all_lists_frame(recommender: BatchRecommender, users_table: Sql) -> pd.DataFrame:
    """Return the lists of all requested users as one frame."""
    lists = _concatenate_batches(list(recommender.iterate_lists(users_table)))
    integer_columns = recommender.find_integer_columns(users_table)
    columns = {
        "user_id": _decode_ids(recommender, users_table, "user", lists["user_key"], integer_columns),
        "rank": lists["rank"],
        "item_id": _decode_ids(recommender, users_table, "item", lists["item_key"], integer_columns),
        "score": lists["score"],
        "origin": _decode_origins(lists["origin"]),
    }
    if recommender.why:
        columns["why"] = _fetch_reasons(recommender, lists)
    return pd.DataFrame(columns, copy=False)


def cast_integer_ids(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Convert each of `columns` to integers in place, unless that would change the text of one of its ids."""
    for name in set(columns) & set(frame.columns):
        with suppress(pa.ArrowException):
            text_ids = pa.array(frame[name], from_pandas=True).cast(pa.large_string())
            integer_ids = text_ids.cast(pa.int64())
            if not integer_ids.cast(text_ids.type).equals(text_ids):  # The id 007 is not the id 7.
                continue
            if integer_ids.null_count:
                frame[name] = pd.array(integer_ids.to_pylist(), "Int64")
            else:
                frame[name] = np.array(integer_ids)
    return frame


def _concatenate_batches(batches: list[Rows]) -> Rows:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _decode_ids(
    recommender: BatchRecommender, users_table: Sql, entity: Entity, keys: NDArray[Any], integer_columns: list[str]
) -> Any:
    """Return the id of each of `keys`. The distinct ids are converted first, which is far faster than every row."""
    ids_by_key: Any = recommender.fetch_ids_by_key(entity, users_table, integer_columns)
    if entity == "item" and recommender.model.stats.has_integer_item_ids and "item_id" not in integer_columns:
        mixed_ids = np.array(list(map(parse_integer_id, ids_by_key)), object)
        return pd.Series(mixed_ids.take(keys), dtype=object).infer_objects()
    if ids_by_key.dtype not in (np.int64, TEXT_DTYPE):
        ids_by_key = pd.array(ids_by_key, TEXT_DTYPE)
    return ids_by_key.take(keys)


def _decode_origins(origin_codes: Any) -> Any:
    return pd.Categorical.from_codes(origin_codes, dtype=ORIGIN_DTYPE, validate=False)


def _fetch_reasons(recommender: BatchRecommender, lists: Rows) -> Any:
    lists_table = Sql("all_lists")
    with recommender.db.register_table(lists_table, lists):
        reasons = recommender.db.fetch_frame(t"SELECT why FROM ({recommender.build_reasons_query(lists_table)})")
    return reasons["why"].astype(TEXT_DTYPE)
