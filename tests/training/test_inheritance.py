"""Model options change the stored settings, and only --similarity starts from the defaults."""

import pytest

from itemcf_db import OptionError
from tests.helpers.events import generate_events, generate_shop_events


@pytest.fixture
def rec(open_recommender):
    return open_recommender(generate_events(0, rated=0.5))


@pytest.fixture
def basket_recommender(open_recommender):
    rec = open_recommender(generate_shop_events(0, count=600, users=40, items=30))
    rec.sql("UPDATE clicks SET basket_id = week(clicked_at)", write=True)
    rec.build(similarity="cosine", together="basket", k=7)
    return rec


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "requested", "expected"),
    [
        ({"similarity": "cosine", "k": 7}, {"min_support": 2}, {"similarity": "cosine", "k": 7, "min_support": 2}),
        ({"similarity": "cosine", "k": 7}, {"similarity": "cosine"}, {"k": 100}),
        ({"similarity": "cosine"}, {"neighborhood": "rated"}, {"scoring": "mean", "value": "rating"}),
        ({"similarity": "cosine"}, {"event_weight": "buy=2"}, {"value": "weight"}),
        ({"similarity": "cosine", "value": "log_weight"}, {"event_weight": "buy=2"}, {"value": "log_weight"}),
        ({"similarity": "cosine", "scoring": "mean"}, {"reset": "scoring"}, {"scoring": "sum", "value": "binary"}),
        ({"half_life": "3d", "k": 7}, {"reset": ["half-life"]}, {"similarity": "balanced", "half_life": None, "k": 7}),
        ({"params": {"shrink": 1}}, {"params": "item_power=1"}, {"params": {"shrink": 1, "item_power": 1}}),
        ({"params": {"shrink": 1}}, {"params": "item_power=1", "reset": "param"}, {"params": {"item_power": 1}}),
        ({"event_weight": {"buy": 2}}, {"event_weight": {}}, {"similarity": "auto", "value": "binary"}),
        ({"k": 7}, {"half_life": "3d"}, {"similarity": "balanced", "k": 7, "half_life": "3d"}),
        ({"k": 7}, {"min_support": 2}, {"similarity": "auto", "k": 7}),
    ],
)
def test_build_changes_stored_settings(rec, stored, requested, expected):
    rec.build(**stored)
    settings = rec.build(**requested).settings
    assert {name: getattr(settings, name) for name in expected} == expected


def test_conflict_with_stored_setting_names_remedy(rec):
    rec.build(similarity="cosine")
    with pytest.raises(OptionError, match=r'stored settings.*similarity="auto"'):
        rec.build(horizon="1d")


@pytest.mark.parametrize("name", ["similarity", "halflife"])
def test_reset_refuses_invalid_name(rec, name):
    with pytest.raises(OptionError, match="reset cannot be"):
        rec.build(reset=name)


@pytest.mark.parametrize("method", ["build", "evaluate", "tune"])
@pytest.mark.parametrize("options", [{"half_life": "30d"}, {"together": "basket"}, {"value": "weight"}])
def test_explicit_auto_refuses_plain_option(rec, method, options):
    with pytest.raises(OptionError, match="only to a plain model"):
        getattr(rec, method)(similarity="auto", **options)


@pytest.mark.slow
def test_evaluate_inherits_stored_settings(basket_recommender):
    assert basket_recommender.evaluate(min_support=2)["settings"][0] == str(
        basket_recommender.build(min_support=2).settings
    )
    assert "basket" not in basket_recommender.evaluate(similarity="cosine")["settings"][0]
    assert "basket" not in basket_recommender.evaluate(reset="together")["settings"][0]


@pytest.mark.slow
def test_evaluate_with_fit_option_tests_fitted_score(basket_recommender):
    assert basket_recommender.evaluate(fit_for="last")["settings"][0].startswith("--similarity auto --fit-for last")


@pytest.mark.slow
def test_tune_inherits_options_that_it_does_not_search(basket_recommender):
    trials = basket_recommender.tune(min_support=2, trials=5).query("similarity != 'none'").sort_values("trial")
    assert trials["settings"].str.contains("--together basket .*--min-support 2").all()
    assert trials["settings"].iloc[0].startswith("--similarity cosine --k 7")
    assert trials["similarity"].nunique() > 1
    assert not basket_recommender.tune(similarity="cosine", trials=3)["settings"].str.contains("basket").any()
