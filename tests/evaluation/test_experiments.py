"""Impressions, attribution and experiment results, against a brute-force reference and in simulations."""

import base64
import hashlib
import json
import random
import re
from collections import Counter
from datetime import timedelta
from math import exp, sqrt
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy import stats

from itemcf_db import InputError, OptionError, QueryError, Recommender
from itemcf_db.server.app import create_app
from itemcf_db.server.routes import Routes
from tests.helpers.cli import run_query
from tests.helpers.events import DAY, START, get_rows
from tests.integration.test_plain_client import query_old_client

HOUR = timedelta(hours=1)
IMPRESSION_COLUMNS = ["user_id", "item_id", "shown_at", "experiment", "variant"]
CLICK_COLUMNS = ["user_id", "item_id", "clicked_at", "event", "weight", "revenue"]
METRICS = ("click_rate", "revenue", "total_revenue")


def generate_log(seed):
    """Few items and coarse times, so that repeats, ties and events at the edge of a window all occur."""
    rng = random.Random(seed)

    def draw_key():
        return f"u{rng.randrange(60)}", f"i{rng.randrange(4)}", START + 12 * HOUR * rng.randrange(50)

    impressions = []
    for user, item, time in (draw_key() for _ in range(700)):
        variant = rng.choice("abc") if rng.random() < 0.02 else "abc"[int(user[1:]) % 3]
        impressions.append((user, item, time, *rng.choice([("test", variant)] * 3 + [("other", "x"), (None, None)])))
    kinds = [
        ("view", 1, None),
        ("buy", 2, 30.0),
        ("buy", 1, 9.5),
        ("buy", -1, 4.0),
        ("refund", 1, 3.0),
        ("shown", 1, 1),
    ]
    clicks = [(user, item, time + 6 * DAY, *rng.choice(kinds)) for user, item, time in (draw_key() for _ in range(900))]
    return impressions, clicks


IMPRESSIONS, CLICKS = generate_log(0)


def load_log(rec, impressions=IMPRESSIONS, clicks=CLICKS):
    rec.load_impressions(pd.DataFrame(impressions, columns=IMPRESSION_COLUMNS))
    if clicks:
        rec.load_clicks(pd.DataFrame(clicks, columns=CLICK_COLUMNS), revenue_col="revenue")
    return rec


def list_outcomes():
    """Return the user, item, time, whether it is positive, and the signed revenue of each event."""
    return [
        (user, item, time, is_positive, (revenue or 0) * (1 if is_positive else -1))
        for user, item, time, event, weight, revenue in CLICKS
        for is_positive in [event != "refund" and weight > 0]
        if event != "shown"
    ]


def attribute(impressions, window):
    """Return each attributed outcome, followed by the time of its impression."""
    attributed = []
    for outcome in list_outcomes():
        times = [row[2] for row in impressions if row[:2] == outcome[:2] and row[2] <= outcome[2] <= row[2] + window]
        if times:
            attributed.append((*outcome, max(times)))
    return attributed


def estimate_ratio(totals):
    """Return the ratio of sums of (numerator, denominator) pairs by user, and its relative margin."""
    numerators, denominators = np.array(totals, float).T
    ratio = numerators.sum() / denominators.sum()
    standard_error = stats.sem(numerators - ratio * denominators) / denominators.mean()
    return ratio, stats.t.ppf(0.975, len(totals) - 1) * standard_error / ratio


@pytest.mark.parametrize(
    ("relation", "window"), [("attributed_events", 7 * DAY), ("attribute_events(attribution_window := '1 day')", DAY)]
)
def test_attribution_matches_brute_force(open_recommender, relation, window):
    query = f"SELECT user_id, item_id, clicked_at, is_positive, coalesce(revenue, 0), shown_at FROM {relation}"
    assert Counter(get_rows(load_log(open_recommender()).sql(query))) == Counter(attribute(IMPRESSIONS, window))


@pytest.mark.parametrize(("options", "control"), [({}, "a"), ({"control": "b", "attribution_window": 2 * DAY}, "b")])
def test_results_match_brute_force(open_recommender, options, control):
    window = options.get("attribution_window", 7 * DAY)
    impressions = [row for row in IMPRESSIONS if row[3] == "test"]
    attributed = attribute(impressions, window)
    end = max(row[2] for row in impressions) + window
    totals = {variant: {metric: [] for metric in METRICS} for variant in "abc"}
    mixed_counts = Counter()
    for user in {row[0] for row in impressions}:
        shown = [row for row in impressions if row[0] == user]
        start, variant = min((row[2], row[4]) for row in shown)
        mixed_counts[variant] += len({row[4] for row in shown}) > 1
        events = [event for event in attributed if event[0] == user]
        clicked = {(event[1], event[5]) for event in events if event[3]}
        totals[variant]["click_rate"].append((len(clicked), len({row[1:3] for row in shown})))
        totals[variant]["revenue"].append((sum(event[4] for event in events), 1))
        later_events = [event for event in list_outcomes() if event[0] == user and start <= event[2] <= end]
        totals[variant]["total_revenue"].append((sum(event[4] for event in later_events), 1))

    results = load_log(open_recommender()).experiment("test", **options)
    assert results["variant"].tolist() == [control, *sorted(set("abc") - {control})]
    assert mixed_counts.total() > 0
    for row in results.to_dict("records"):
        variant = row["variant"]
        counts = totals[variant]["click_rate"]
        assert [row["users"], row["clicks"], row["impressions"]] == [len(counts), *np.sum(counts, axis=0)]
        assert row["mixed_users"] == mixed_counts[variant]
        for metric in METRICS:
            mean, margin = estimate_ratio(totals[variant][metric])
            control_mean, control_margin = estimate_ratio(totals[control][metric])
            assert row[metric if metric == "click_rate" else f"{metric}_per_user"] == pytest.approx(mean)
            spread = exp(sqrt(margin**2 + control_margin**2))
            expected = [mean / control_mean * factor for factor in (1, 1 / spread, spread)]
            ratios = [1 + row[f"{metric}_lift{suffix}"] for suffix in ("", "_low", "_high")]
            assert ratios == pytest.approx([np.nan] * 3 if variant == control else expected, rel=1e-3, nan_ok=True)


def simulate_experiment(rec, rng, lift, user_count=1500):
    """Users differ widely in activity and in click rate, so their impressions are correlated. Prices are skewed."""
    variants = rng.choice(["control", "new"], user_count)
    click_rates = rng.beta(1, 7, user_count) * np.where(variants == "new", 1 + lift, 1)
    users = np.repeat(np.arange(user_count), rng.geometric(0.1, user_count))
    shown = pd.DataFrame({"user_id": users, "item_id": np.arange(len(users)), "variant": variants[users]})
    clicked = shown[rng.random(len(users)) < click_rates[users]]
    clicked = clicked.assign(revenue=rng.lognormal(3, 0.8, len(clicked)) * (rng.random(len(clicked)) < 0.5))
    rec.sql("DELETE FROM impressions; DELETE FROM clicks", write=True)
    insert_impressions = "SELECT *, TIMESTAMP '2024-01-01' AS shown_at, 'test' AS experiment FROM $rows"
    insert_clicks = "SELECT user_id, item_id, revenue, TIMESTAMP '2024-01-02' AS clicked_at FROM $rows"
    rec.sql(f"INSERT INTO impressions BY NAME {insert_impressions}", {"rows": shown}, write=True)
    rec.sql(f"INSERT INTO clicks BY NAME {insert_clicks}", {"rows": clicked}, write=True)
    return rec.experiment("test").to_dict("records")[1]


@pytest.mark.slow
@pytest.mark.parametrize("lift", [0, 0.2], ids=["A/A", "planted lift"])
def test_intervals_cover_true_lift(open_recommender, lift, record_property):
    rec = open_recommender()
    rng = np.random.default_rng(round(100 * lift))
    rows = [simulate_experiment(rec, rng, lift) for _ in range(300)]
    for metric in ("click_rate", "revenue"):
        coverage = fmean(row[f"{metric}_lift_low"] <= lift <= row[f"{metric}_lift_high"] for row in rows)
        record_property(f"{metric}_coverage", coverage)
        assert 0.91 <= coverage <= 0.985  # 0.95, plus or minus three standard errors.
    assert sum(row["has_ratio_mismatch"] for row in rows) <= 2


def test_assignment_follows_documented_formula(open_recommender):
    rec = open_recommender()
    variants = ["a", "b", "b", "o'c"]
    for user in ("ann", "thé", 42, "007", *range(20)):
        digest = hashlib.md5(f"home:{user}".encode()).hexdigest()
        assert rec.assign_variant(user, "home", variants) == variants[int(digest[:8], 16) * 4 >> 32]


def test_assignments_have_requested_shares_and_are_independent(open_recommender):
    assignments = open_recommender().sql("""
        SELECT assign_variant(user_id, 'one', ['a', 'a', 'b']) AS one, assign_variant(user_id, 'two', ['a', 'b']) AS two
        FROM range(30000) AS users (user_id)
    """)
    counts = pd.crosstab(assignments["one"], assignments["two"]).to_numpy().ravel()
    assert stats.chisquare(counts, [10000, 10000, 5000, 5000]).pvalue > 0.01


@pytest.mark.parametrize(
    ("shown_variant", "options", "expected_warnings"),
    [
        ("assigned", {"variants": [*"aaab"]}, []),
        ("assigned", {}, ["Sample ratio mismatch"]),
        ("if(assigned = 'b' AND i % 3 = 0, NULL, assigned)", {"variants": [*"aaab"]}, ["Sample ratio mismatch"]),
        ("nullif(assigned, 'b')", {"variants": [*"aaab"]}, ["b has 0 users"]),
        ("if(i % 4 = 0, 'b', 'a')", {"variants": [*"aaab"]}, ["other than the one that assign_variant gives"]),
    ],
)
def test_split_is_checked_against_assignment(open_recommender, caplog, shown_variant, options, expected_warnings):
    rec = open_recommender()
    insert_impressions = f"""
        INSERT INTO impressions (user_id, item_id, shown_at, experiment, variant)
        SELECT i, 1, '2024-01-01', 'test', {shown_variant}
        FROM (SELECT i, assign_variant(i, 'test', ['a', 'a', 'a', 'b']) AS assigned FROM range(4000) AS users (i))
    """
    rec.sql(insert_impressions, write=True)
    rec.experiment("test", **options)
    assert len(caplog.messages) == len(expected_warnings) + 1
    assert all(
        text in message for text, message in zip([*expected_warnings, "revenue_col"], caplog.messages, strict=True)
    )


def test_lift_is_null_without_control_events_and_interval_without_enough_users(open_recommender):
    impressions = [(user, "A", START, "test", variant) for user, variant in (("1", "b"), ("2", "Control"))]
    rec = load_log(open_recommender(), impressions, [("1", "A", START, "buy", 1, 5)])
    assert rec.experiment("test").filter(like="lift").isna().all(axis=None)
    row = rec.experiment("test", control="b").iloc[1]
    assert (row["variant"], row["revenue_lift"], pd.isna(row["revenue_lift_low"])) == ("Control", -1, True)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tset", {}, "no experiment 'tset'. The impressions have .*'test'"),
        ("test", {"control": "d"}, "one of 'a', 'b', 'c'"),
        ("test", {"variants": "a,b"}, "at least two different names"),
        ("test", {"attribution_window": "soon"}, "a number and a unit"),
    ],
)
def test_invalid_arguments_are_rejected(open_recommender, name, options, message):
    with pytest.raises(OptionError, match=message):
        load_log(open_recommender()).experiment(name, **options)


def test_missing_impressions_and_unknown_control_in_sql_are_reported(open_recommender):
    with pytest.raises(OptionError, match="load_impressions"):
        open_recommender().experiment("test")
    with pytest.raises(QueryError, match="no variant d"):
        load_log(open_recommender()).sql("FROM experiment_results('test', control := 'd')")


def test_impressions_do_not_affect_model(open_recommender):
    rec = open_recommender()
    rec.load_clicks(pd.DataFrame(CLICKS, columns=CLICK_COLUMNS))
    rec.build(similarity="cosine")
    lists = get_rows(rec.recommend_all())
    rec.load_impressions(pd.DataFrame([*IMPRESSIONS, ("new", "new", START, None, None)], columns=IMPRESSION_COLUMNS))
    assert rec.info()["events_since"][0] == 0
    rec.build()
    assert get_rows(rec.recommend_all()) == lists != []


def test_overlapping_impression_files_load_once(cli):
    lines = ["user,item,shown_at,experiment,arm", "1,A,2024-01-01,t,a", "2,A,2024-01-02,,", "3,A,2024-01-03,t,b"]
    Path("first.csv").write_text("\n".join(lines[:3]))
    Path("second.csv").write_text("\n".join(lines))
    assert "3 loaded, 2 repeated" in cli("load", "impressions", "first.csv", "second.csv").assert_success().err
    assert "0 loaded, 3 repeated" in cli("load", "impressions", "second.csv").assert_success().err
    assert run_query("itemcf.duckdb", "SELECT variant FROM impressions") == [("a",), (None,), ("b",)]
    assert "2 loaded" in cli("load", "impressions", "first.csv", "--replace").assert_success().err


@pytest.mark.parametrize(
    ("content", "message"),
    [("user,item\n1,A\n", "which column is the time"), ("user,item,time\n1,A,2024-01-01\n2,A,\n", "there is no time")],
)
def test_impression_requires_time(open_recommender, content, message):
    Path("shown.csv").write_text(content)
    rec = open_recommender()
    with pytest.raises(InputError, match=message):
        rec.load_impressions("shown.csv")
    assert rec.sql("FROM impressions").empty


def test_reload_adds_revenue_without_duplicating_clicks(open_recommender):
    Path("orders.csv").write_text(
        'order_id,user,item,time,revenue\n1,1,A,2024-01-01,5\n1,1,A,2024-01-01,"1,234.50"\n2,2,A,2024-01-02,\n'
    )
    rec = open_recommender()
    assert rec.load_clicks("orders.csv").loaded == 3
    assert rec.sql("SELECT count(revenue) AS n FROM clicks")["n"][0] == 0
    report = rec.load_clicks("orders.csv", revenue_col="revenue")
    assert report.loaded == 0 and "Added the revenue to 2 stored rows that had none." in report.notes
    assert rec.load_clicks("orders.csv").loaded == 0
    assert rec.sql("SELECT coalesce(revenue, -1) AS revenue FROM clicks")["revenue"].tolist() == [5, 1234.5, -1]


def test_invalid_revenue_is_bad_row(open_recommender):
    Path("orders.csv").write_text("user,item,total\n1,A,5\n2,A,free\n")
    with pytest.raises(InputError, match="'free' is not a number"):
        open_recommender().load_clicks("orders.csv", revenue_col="total")


def test_forget_erases_impressions_from_file():
    user = "ann@example.com"
    with Recommender("itemcf.duckdb") as rec:
        load_log(rec, [*IMPRESSIONS, (user, "i1", START, "test", "a")])
        assert rec.forget(user) == 1
        assert len(rec.sql("FROM impressions")) == len(IMPRESSIONS)
    assert user.encode() not in Path("itemcf.duckdb").read_bytes()


def test_interfaces_agree(cli, small):
    with Recommender(small) as rec:
        results = load_log(rec).experiment("test", variants=[*"bca"], attribution_window="2d")
        variant = rec.assign_variant(42, "test", [*"bca"])
    expected = [pytest.approx(row) for row in json.loads(results.to_json(orient="records", double_precision=15))]
    variant_flags = [argument for name in "bca" for argument in ("--variant", name)]
    command = ["experiment", "--name", "test", *variant_flags, "--attribution-window", "2d"]
    assert cli(*command, "--format", "json").records() == expected
    assert "a against b: click rate" in cli(*command).assert_success().err
    assert cli("assign-variant", "--user", 42, "--experiment", "test", *variant_flags).out == f"{variant}\n"

    query = "FROM experiment_results('test', variants := ['b', 'c', 'a'], attribution_window := INTERVAL 2 DAY)"
    view_query = "SELECT count(*), assign_variant(42, 'test', ['b', 'c', 'a']) FROM attributed_events"
    old_results = query_old_client([query, view_query])
    assert [dict(zip(results.columns, row, strict=True)) for row in old_results[query]] == expected
    assert old_results[view_query] == [[len(attribute(IMPRESSIONS, 7 * DAY)), variant]]

    with Recommender(small, snapshot=True) as rec:
        http = TestClient(create_app(Routes(rec._connection, rec._service, "default", {})), base_url="http://127.0.0.1")
        url = "/assign_variant?user=42&experiment=test&variant=b"
        assert http.get(f"{url}&variant=c&variant=a").json() == {"variant": variant}
        assert http.get(url).status_code == http.get("/assign_variant").status_code == 400


@pytest.mark.slow
def test_report_charts_experiment_and_escapes_names(open_recommender):
    hostile_name = "<b>$x$"
    impressions = [
        (*row[:3], hostile_name, row[4].replace("b", hostile_name)) for row in IMPRESSIONS if row[3] == "test"
    ]
    rec = load_log(open_recommender(), impressions)
    rec.build(similarity="cosine")
    rec.report("report.html")
    page = Path("report.html").read_text()
    assert "Experiment: &lt;b&gt;$x$" in page and hostile_name not in page
    assert "saw more than one variant" in page
    (chart,) = re.findall(r'base64,([^"]*)" alt="The lift', page)
    assert "c: total revenue" in base64.b64decode(chart).decode()
