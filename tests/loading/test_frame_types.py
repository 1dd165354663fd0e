"""The dtypes of a frame's columns do not affect the loaded values."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from itemcf_db import InputError, OptionError, Recommender

STEPS = {
    "lists": lambda rec: rec.recommend_all(),
    "one list": lambda rec: rec.recommend(3, why=True),
    "a rule on the events": lambda rec: rec.recommend(
        3, where="item_id IN (SELECT item_id FROM feedback WHERE events > 1)"
    ),
    "the tables": lambda rec: rec.sql("FROM ratings UNION ALL BY NAME FROM clicks"),
    "counts": lambda rec: rec.info().drop(columns="built_at"),
    "a later load": lambda rec: (rec.load_clicks(pd.DataFrame({"user": ["3"], "item": ["x"]})), rec.recommend_all())[1],
    "forgetting": lambda rec: (rec.forget(3), rec.recommend_all())[1],
}


def create_events(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": rng.integers(-2, 30, 300), "item": rng.integers(0, 25, 300).astype("uint8")})
    if kind == "clicks":
        return frame
    return frame.assign(rating=rng.integers(1, 6, 300), timestamp=rng.integers(10**9, 10**9 + 20, 300))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratings", "clicks"])
@pytest.mark.parametrize("step", STEPS)
def test_integer_ids_match_text_ids(kind, step):
    def run_step(frame):
        with Recommender() as rec:
            rec.load(kind, frame)
            frame.loc[:, "item"] = frame["item"][0]  # A load is a copy.
            rec.build(k=5, history_decay=0.8)
            return STEPS[step](rec)

    expected = run_step(create_events(kind).astype({"user": str, "item": str}))
    assert len(expected)
    pd.testing.assert_frame_equal(run_step(create_events(kind)), expected)


def test_frame_bad_row_loads_nothing():
    with Recommender() as rec:
        with pytest.raises(InputError, match="row 2"):
            rec.load_ratings(pd.DataFrame({"user": [1, 2], "item": [1, 1], "rating": [5, None]}))
        assert rec.info()["ratings"][0] == 0


def test_failed_build_keeps_loaded_rows():
    with Recommender() as rec:
        rec.load_clicks(create_events("clicks"))
        with pytest.raises(OptionError):
            rec.build(similarity="pearson")
        assert rec.info()["clicks"][0] == 300


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([date(2024, 1, 1), datetime(2024, 1, 2, 3)], ["2024-01-01 00:00:00", "2024-01-02 03:00:00"]),
        (pd.Categorical(pd.period_range("2024", periods=2, freq="M")), ["2024-01-01 00:00:00", "2024-02-01 00:00:00"]),
    ],
)
def test_mixed_and_categorical_columns_keep_their_values(times, expected):
    frame = pd.DataFrame({"user": pd.Categorical([1, "a"]), "item": 7, "timestamp": times, "band": pd.cut([1, 9], 2)})
    with Recommender() as rec:
        rec.load_clicks(frame)
        clicks = rec.sql("SELECT user_id, clicked_at::TEXT AS at FROM clicks")
    assert clicks.to_dict("list") == {"user_id": ["1", "a"], "at": expected}
