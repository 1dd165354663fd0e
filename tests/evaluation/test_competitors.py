"""`split_events` returns the split of `evaluate`, and a competitor is scored exactly as a model is."""

from collections import Counter

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from itemcf_db import InputError, OptionError, Recommender
from tests.evaluation.test_basket_split import BASKET_MODEL, ORDERS
from tests.helpers.events import DAY, START, generate_events, get_rows, parse_clicks
from tests.reference.metrics import PER_USER, average_metrics, get_ground_truth
from tests.reference.oracle import Oracle

EVENTS = generate_events(1, 600, users=60, items=40, rated=0)
CUTOFF = START + 22 * DAY
COMPARED_COLUMNS = [*PER_USER, "coverage", "pooled_recall", "for_known", "margin", "gain", "gain_low", "gain_high"]


def recommend_by_cosine(train, user_ids, n):
    """A second recommender, which sees only the arguments of a competitor."""
    with Recommender() as rec:
        rec.load_clicks(train)
        rec.build(similarity="cosine")
        return rec.recommend_all(n, users=user_ids)


def list_all_items(train, user_ids, _n):
    """Every item in the order of the ids, including seen items, with ranks from 0."""
    items = sorted(set(train["item_id"]))
    rows = [(user, rank, item) for user in user_ids for rank, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user_id", "rank", "item_id"])


def test_time_split_matches_reference(open_recommender):
    events = generate_events(1, 420, users=50, items=40)
    train, test = open_recommender(events).split_events(cutoff=CUTOFF)
    earlier_events = [event for event in events if event.time < CUTOFF]
    later_events = [event for event in events if event.time >= CUTOFF]
    assert get_rows(train, "user_id item_id rating timestamp") == [event[:4] for event in earlier_events]
    assert get_rows(test, "user_id item_id rating timestamp") == [event[:4] for event in later_events]
    ground_truth = test[test["is_relevant"]].groupby("user_id")["item_id"].agg(set).to_dict()
    assert ground_truth == get_ground_truth(Oracle(earlier_events), later_events)


def test_folds_partition_events(open_recommender):
    rec = open_recommender(EVENTS)
    tests = [rec.split_events(split="kfold", folds=3, fold=fold).test for fold in (1, 2, 3)]
    assert Counter(get_rows(pd.concat(tests), "user_id item_id")) == Counter(event[:2] for event in EVENTS)
    for fold in (None, 4, 0):
        with pytest.raises(OptionError, match="fold"):
            rec.split_events(split="kfold", folds=3, fold=fold)


def test_id_types_are_equal_in_both_frames(open_recommender):
    train, test = open_recommender(parse_clicks(u1="1 2 007", u2="1 2")).split_events(split="last")
    assert train["item_id"].tolist() == ["1", "2", "1"]
    assert test["item_id"].tolist() == ["007", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"split": "last"}, {"horizon": "5d", "folds": 2}, {"cold": False}], ids=str)
def test_competitor_with_same_lists_gets_same_results(open_recommender, options):
    rec = open_recommender(EVENTS)
    results = rec.evaluate(5, similarity="cosine", competitors={"copy": recommend_by_cosine}, **options)
    assert results["name"].tolist()[:3] == ["model", "copy", "popular"]
    model_row, competitor_row = results[COMPARED_COLUMNS].head(2).to_dict("records")
    assert competitor_row == pytest.approx(model_row)
    assert "It cannot be told apart from the model" in results["verdict"][1]
    assert rec.sql("SELECT name FROM evaluations")["name"].tolist() == results["name"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"exclude": [0, 2]}, {"repeats": 5}], ids=str)
def test_competitor_follows_filters(open_recommender, options):
    rec = open_recommender(EVENTS)
    train, test = rec.split_events(**options)
    seen_items = {} if "repeats" in options else train.groupby("user_id")["item_id"].agg(set).to_dict()
    allowed_items = set(train["item_id"]) - set(options.get("exclude", []))
    cases = [
        (sorted(allowed_items - seen_items.get(user, set()))[:5], set(rows["item_id"]))
        for user, rows in test[test["is_relevant"]].groupby("user_id")
    ]
    results = rec.evaluate(5, similarity="cosine", competitors={"ids": list_all_items}, **options).set_index("name")
    assert results.loc["ids", list(PER_USER)].to_dict() == pytest.approx(average_metrics(cases, 5))


@pytest.mark.slow
def test_each_competitor_gets_own_copy_of_train(open_recommender):
    rec = open_recommender()
    rec.load_clicks(ORDERS)
    train, test = rec.split_events(**BASKET_MODEL)

    def list_ground_truth(competitor_train, user_ids, _n):
        assert_frame_equal(competitor_train, train)
        assert set(user_ids) == set(test["user_id"])
        competitor_train["item_id"] = 0
        pairs = test[["user_id", "item_id"]].drop_duplicates()
        return pairs.assign(rank=range(len(pairs)))

    results = rec.evaluate(competitors={"a": list_ground_truth, "b": list_ground_truth}, **BASKET_MODEL)
    assert get_rows(results, "name ndcg")[1:3] == [("a", pytest.approx(1)), ("b", pytest.approx(1))]
    assert "It beats the model" in results["verdict"][1]


@pytest.mark.slow
def test_empty_lists_score_zero_with_warning(open_recommender, caplog):
    competitors = {"empty": lambda *arguments: list_all_items(*arguments).head(0)}
    results = open_recommender(EVENTS).evaluate(similarity="cosine", competitors=competitors).set_index("name")
    assert results.loc["empty", "ndcg"] == 0
    assert "tested lists of the competitor 'empty' have fewer than 10 items" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda lists: None, "got a NoneType"),
        (lambda lists: lists.drop(columns="rank"), r"got the columns \['user_id', 'item_id'\]"),
        (lambda lists: lists.assign(item_id=lists["item_id"].where(lists["rank"] > 0)), "a missing id"),
        (lambda lists: lists.assign(rank="first"), "not a finite number"),
        (lambda lists: lists.assign(user_id=lists["user_id"] + 1000), "not in user_ids: user_id '1000'"),
        (lambda lists: lists.assign(item_id=lists["item_id"] + 1000), "neither train nor the catalog"),
        (lambda lists: lists.assign(item_id=0), "an item twice"),
        (lambda lists: lists.assign(rank=1), "a rank twice"),
    ],
)
def test_invalid_output_is_rejected(open_recommender, corrupt, message):
    rec = open_recommender(EVENTS)
    with pytest.raises(InputError, match=f"The competitor 'als' .*{message}"):
        rec.evaluate(similarity="cosine", competitors={"als": lambda *arguments: corrupt(list_all_items(*arguments))})
    assert rec.sql("FROM evaluations").empty


def test_exception_of_competitor_propagates(open_recommender):
    with pytest.raises(ZeroDivisionError, match="raised by the competitor 'als'"):
        open_recommender(EVENTS).evaluate(competitors={"als": lambda *_: 1 / 0})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"competitors": [list_all_items]}, "must be a dict"),
        ({"competitors": {"als": "fit"}}, "must map each name to a function"),
        ({"competitors": {"popular": list_all_items}}, "belongs to a model or a baseline"),
        ({"competitors": {"model": list_all_items}}, "belongs to a model or a baseline"),
        ({"competitors": {"als": list_all_items}, "replay": "all"}, "contains the ground truth"),
    ],
)
def test_invalid_competitors_are_rejected(open_recommender, options, message):
    with pytest.raises(OptionError, match=message):
        open_recommender(EVENTS).evaluate(**options)
