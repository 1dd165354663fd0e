"""The text that `build` prints about a fit."""

import pytest

from itemcf_db import BuildReport, FitReport
from itemcf_db.options.model import ModelSettings
from itemcf_db.training.fit.signals import Signal
from itemcf_db.training.report import Comparison, ListOverlap


def test_build_report_lists_signals_aligned_and_strongest_first():
    fit = FitReport(
        periods=4,
        weights={"trend": 0.02, "popularity": -0.5, "neighbors": 12.25, "mine": 0.1},
        descriptions={"trend": "Popular now", "popularity": "Popular overall", "neighbors": "Similar", "mine": ""},
        half_life=3 * 86_400,
        fitted=0.25,
        baseline_ndcg=0.125,
        is_personal=True,
        session_weights={"neighbors": 2},
        new_user_weights={"trend": 1},
        session=Comparison(0.4, 0.1),
        new_user=Comparison(0.2, 0.15),
        overlap=ListOverlap(1000, 679, 1.25),
    )
    report = BuildReport(ModelSettings(), users=2, items=3, events=4, neighbors=5, engine="sql", fit=fit)
    assert report.lines() == [
        "Settings: --similarity auto",
        "Fitted the score's weights to your events, for each kind of list:",
        "  returning  session  new user  signal",
        "     12.250    2.000            neighbors   Similar",
        "     -0.500                     popularity  Popular overall",
        "      0.100                     mine",
        "      0.020              1.000  trend       Popular now",
        "Trend half-life: 3.0 days. An event of that age counts half in the trend.",
        "List quality (ndcg@10, higher is better) on 4 held-out periods:",
        "  returning users: 0.25, against 0.125 for trending items.",
        "  sessions and carts: 0.4, against 0.1 for trending items.",
        "  new users: 0.2, against 0.15 for popular items.",
        "The top 10 of 1,000 known users cover 679 items, and two users share 1.2 on average.",
        "Built 5 neighbors from 4 events of 2 users and 3 items (sql engine).",
    ]


def test_fit_report_without_timestamps_omits_half_life():
    text = str(FitReport(periods=0, weights={"neighbors": 1}, fitted=0.3, baseline_ndcg=0.2, is_personal=True))
    assert "half-life" not in text
    assert text.endswith("against 0.2 for item similarity alone.")


def test_fit_report_of_plain_fallback_shows_comparison():
    text = str(FitReport(periods=0, fitted=0.21, baseline_ndcg=0.2))
    assert text.startswith("Fitted weights were not clearly better")
    assert "known users: 0.21, against 0.2" in text


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Items on sale. It reads the catalog.", "Items on sale"),
        ("Rated 4.5 or more, e.g. classics.", "Rated 4.5 or more, e.g. classics"),
        ("No period", "No period"),
        ("", ""),
    ],
)
def test_signal_summary_is_first_sentence(description, expected):
    assert Signal("mine", description, None).summary == expected
