"""`tune` is deterministic, never reads the holdout set, and builds the best trial."""

import logging
from contextlib import contextmanager

import pytest

from itemcf_db.progress import Terminated
from tests.helpers.events import DAY, START, approx_rows, generate_events, generate_shop_events, get_rows
from tests.reference.oracle import Oracle

pytestmark = pytest.mark.slow

EVENTS = generate_events(1, 500, users=50, items=40)
CUTOFF = START + 25 * DAY
EMPTY_LIST_OPTIONS = {"min_support": 999, "backfill": False}  # With these options, a model lists no item.


def get_trial_scores(trials):
    return get_rows(trials, "trial settings score")


@contextmanager
def raise_after_trial(exception_class, trial_number, caplog):
    """Raise `exception_class` inside `tune`, when it logs the result of the trial `trial_number`."""

    class RaisingHandler(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith(f"Trial {trial_number}:"):
                raise exception_class

    logger = logging.getLogger("itemcf_db")
    handler = RaisingHandler()
    caplog.set_level(logging.DEBUG, "itemcf_db")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def test_search_is_seeded_and_independent_of_holdout(open_recommender):
    options = {"cutoff": CUTOFF, "horizon": "5d", "similarity": "jaccard", "trials": 11, "seed": 3}
    events_with_other_holdout = [
        event._replace(item=(event.item * 7 + 1) % 45, rating=6 - event.rating) if event.time >= CUTOFF else event
        for event in EVENTS
    ]
    trials = open_recommender(EVENTS).tune(**options)
    other_trials = open_recommender(events_with_other_holdout).tune(**options)
    assert len(trials) == 11
    assert trials["score"].nunique() > 5
    assert get_trial_scores(trials) == get_trial_scores(other_trials)


def test_best_trial_is_built_and_all_trials_are_stored(open_recommender):
    rec = open_recommender(EVENTS)
    trials = rec.tune(split="random", trials=5)
    similarities = trials.sort_values("trial")["similarity"].tolist()
    assert similarities[:3] == ["auto", "none", "none"]  # These are the default, `popular` and `trending`.
    assert trials["score"][0] == trials["score"].max()
    assert rec.info()["settings"].item() == trials["settings"][0]
    stored_trials = rec.sql("FROM tuning_trials ORDER BY score DESC, trial")
    assert get_trial_scores(stored_trials) == get_trial_scores(trials)


def test_winning_baseline_is_built(open_recommender):
    rec = open_recommender(EVENTS)
    assert rec.tune(split="random", trials=4, **EMPTY_LIST_OPTIONS)["similarity"][0] == "none"
    assert rec.recommend_all()["origin"].unique().tolist() == ["hot"]


def test_trial_score_is_independent_of_previous_trials(open_recommender):
    """A trial reuses the tables of the previous build, which must not change its score."""
    rec = open_recommender(generate_shop_events(0, 1500))
    split_options = {"cutoff": START + 50 * DAY, "horizon": "10d"}
    full_search = rec.tune(trials=11, **split_options).set_index("settings")
    pinned_search = rec.tune(trials=1, similarity="rp3beta", k=300, params={"beta": 0.2}, **split_options)
    first_trial = pinned_search.set_index("trial").loc[1]
    assert full_search.loc[first_trial["settings"], "trial"] > 5
    assert full_search.loc[first_trial["settings"], "score"] == first_trial["score"]


def test_recency_options_are_searched_only_without_fit(open_recommender):
    rec = open_recommender(EVENTS)
    recency_flags = "--history-decay|--hot-weight| --half-life"
    assert not rec.tune(split="random", trials=22)["settings"].str.contains(recency_flags).any()
    plain_settings = rec.tune(split="random", trials=19, history_decay=0.5).query("similarity != 'none'")["settings"]
    assert plain_settings.str.contains("--history-decay 0.5").all()
    assert plain_settings.str.contains("--hot-weight").any()
    assert not plain_settings.str.contains("auto").any()


def test_signal_file_is_pinned_and_installed_signal_is_searched(open_recommender, tmp_path):
    rec = open_recommender(generate_shop_events(0)[:1500])
    signal_path = tmp_path / "even.sql"
    signal_path.write_text(
        "CREATE MACRO even_signal(likes) AS TABLE SELECT DISTINCT item_id, 1 AS strength FROM query_table(likes) "
        "WHERE item_id::INT % 2 = 0"
    )
    model_trials = rec.tune(signals=signal_path, trials=5).query("similarity != 'none'")
    assert model_trials["settings"].str.contains("--signal even").tolist() == [True] * 3
    rec.build(similarity="auto", signals=signal_path)
    assert "--signal even" in rec.model("other").tune(trials=5).set_index("trial")["settings"][5]


def test_termination_keeps_old_model(open_recommender, caplog):
    rec = open_recommender(EVENTS)
    old_settings = str(rec.build(**EMPTY_LIST_OPTIONS).settings)
    with raise_after_trial(Terminated, 2, caplog), pytest.raises(Terminated):
        rec.tune(split="random")
    assert rec.info()["settings"].item() == old_settings


def test_timeout_warns_after_incumbent_default_and_baselines(open_recommender, caplog):
    rec = open_recommender(EVENTS)
    old_settings = str(rec.build(similarity="lift", k=7).settings)
    trials = rec.tune(split="random", timeout=1e-6).sort_values("trial")
    assert trials["settings"].iloc[0] == old_settings
    assert trials["similarity"].tolist() == ["lift", "auto", "none", "none"]
    assert "--timeout 1e-06 stopped the search after 4 of 150 trials" in caplog.text


def test_pinned_option_applies_to_incumbent(open_recommender):
    rec = open_recommender(EVENTS)
    rec.build(similarity="lift", k=7)
    trials = rec.tune(split="random", trials=1, k=3).sort_values("trial")
    assert trials["settings"].iloc[0].startswith("--similarity lift --k 3 ")


def test_keyboard_interrupt_builds_best_completed_trial(open_recommender, caplog):
    rec = open_recommender(EVENTS)
    try:
        with raise_after_trial(KeyboardInterrupt, 1, caplog):
            trials = rec.tune(split="random", similarity="balanced")
    except KeyboardInterrupt:
        pytest.fail("KeyboardInterrupt propagated from `tune` instead of ending only the search.")
    assert len(trials) == len(rec.sql("FROM tuning_trials")) == 1
    assert get_rows(rec.recommend_all()) == approx_rows(Oracle(EVENTS).lists(10))
