"""Figures that other implementations give on public data."""

import pytest

from tests.helpers.events import approx_rows, get_rows

pytestmark = pytest.mark.slow

MOVIELENS = {"k": 20, "neighborhood": "target", "value": "rating", "backfill": False}
# pooled_precision, test_coverage, item 50's nearest, user 42's best
ML_100K = {
    "cooccurrence": (
        (0.2141, 0.4748),
        [(181, 0.80445), (174, 0.72495), (172, 0.70763)],
        [(423, 60.0265), (56, 50.2106), (588, 49.2995)],
    ),
    "rate_diff": (
        (0.2129, 0.4615),
        [(181, 0.67216), (172, 0.61278), (174, 0.60028)],
        [(423, 39.9755), (22, 35.0278), (393, 33.7339)],
    ),
    "lira": (
        (0.1358, 0.2631),
        [(181, 66.2771), (172, 58.73128), (174, 53.14409)],
        [(22, 1264.1497), (96, 1168.941), (191, 950.9737)],
    ),
}


@pytest.mark.parametrize("name", ML_100K)
def test_ml_100k_recipe_matches_reference(open_recommender, datasets, name):
    metrics, nearest, best = ML_100K[name]
    rec = open_recommender()
    rec.load_ratings(datasets / "ml-100k/ua.base")
    rec.build(similarity=name, **MOVIELENS)
    assert get_rows(rec.similar(50, n=3), "item_id similarity") == approx_rows(nearest, abs=6e-6, rel=1e-7)
    assert get_rows(rec.recommend(42, n=3), "item_id score") == approx_rows(best, abs=6e-5, rel=1e-7)
    result = rec.evaluate(test=datasets / "ml-100k/ua.test", relevant_rating="none")
    actual = get_rows(result, "pooled_precision test_coverage")[0]
    assert actual == pytest.approx(metrics, abs=0.003)


@pytest.mark.parametrize(
    ("options", "errors"),
    [
        ({"similarity": "msd", "scoring": "mean", "by": "user"}, (0.9963, 0.7899)),
        ({"similarity": "msd", "scoring": "mean"}, (0.9880, 0.7802)),
        ({"similarity": "pearson_baseline", "scoring": "baseline"}, (0.9393, 0.7348)),
    ],
)
def test_rating_errors_match_surprise(open_recommender, datasets, options, errors):
    rec = open_recommender()
    rec.load_ratings(datasets / "ml-100k/ua.base")
    result = rec.evaluate(test=datasets / "ml-100k/ua.test", neighborhood="rated", k=40, **options)
    actual = get_rows(result, "rmse mae")[0]
    assert actual == pytest.approx(errors, abs=0.002)


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({"similarity": "cooccurrence", "k": 10}, 0.2217),
        ({"similarity": "iuf_cosine", "k": 10}, 0.2264),
        ({"similarity": "cooccurrence", "k": 80, "by": "user"}, 0.2511),
    ],
)
def test_ml_1m_precision_matches_recommender_systems_practice(open_recommender, datasets, options, precision):
    rec = open_recommender()
    rec.load_ratings(datasets / "ml-1m/ratings.dat")
    every_rating = {"min_rating": "none", "relevant_rating": "none"}
    result = rec.evaluate(split="random", train_share=0.875, backfill=False, **every_rating, **options)
    actual = dict(get_rows(result, "name pooled_precision"))
    assert (actual["model"], actual["popular"]) == pytest.approx((precision, 0.1283), abs=0.004)


def test_globo_news_recipe_matches_reference(open_recommender, datasets):
    rec = open_recommender()
    rec.load_clicks(datasets / "globo/clicks.parquet")
    actual = rec.evaluate(5, split="last", similarity="iuf_cosine", k=10, hot_by="events")["mrr"][0]
    assert actual == pytest.approx(0.119, abs=0.003)
