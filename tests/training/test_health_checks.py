"""Each build is recorded, and compared with the history of its log."""

import random
from datetime import timedelta
from statistics import median

import pandas as pd
import pytest

from itemcf_db import CheckError, Recommender
from tests.helpers.events import DAY, START, get_rows

BALANCED = {"similarity": "balanced", "engine": "sql"}


def generate_day(day, user_count=120, first_item=0):
    """Each user's items come from one of twenty groups. A tenth as many new users join the returning ones."""
    generator = random.Random(day)
    users = [*generator.sample(range(600), user_count), *range(1000 + 100 * day, 1000 + 100 * day + user_count // 10)]
    return pd.DataFrame(
        [
            (
                user,
                first_item + 20 * (user % 20) + item,
                START + day * DAY + timedelta(seconds=generator.randrange(86_400)),
            )
            for user in users
            for item in generator.sample(range(20), 2)
        ],
        columns=["user_id", "item_id", "time"],
    )


EARLIER_DAYS = pd.concat(map(generate_day, range(14)))
TODAY = generate_day(14)
ANOMALOUS_DAYS = {
    "item ids may have changed": TODAY.assign(item_id=TODAY.item_id + 10_000),
    "user ids may have changed": TODAY.assign(user_id=TODAY.user_id + 10_000),
    "are distinct": pd.concat([TODAY, TODAY]),
    "where a busy day has": generate_day(14, 260),
    "where a quiet day has": TODAY[:9],
    "Users have 0 new events": TODAY.assign(user_id=None, order_id="o" + TODAY.user_id.astype(str)),
}


@pytest.fixture
def open_built(open_recommender):
    def open_with_loads(earlier_days=EARLIER_DAYS, later_loads=(), **options):
        rec = open_recommender()
        for events in (earlier_days, *later_loads):
            rec.load_clicks(events)
            rec.build(check=True, **BALANCED | options)
        return rec

    return open_with_loads


def fetch_statuses(rec):
    return rec.sql("FROM builds").status.tolist()


@pytest.mark.slow
def test_build_row_matches_independent_counts(open_built):
    today = pd.concat([TODAY, TODAY[:7], TODAY[:5].assign(item_id=range(900, 905))])
    rec = open_built()
    lists = rec.recommend_all(users=today.user_id.unique().tolist())
    assert EARLIER_DAYS.user_id.value_counts().max() <= 20
    rec.load_clicks(today)
    report = rec.build(check=True)
    all_events = pd.concat([EARLIER_DAYS, today])
    first_row, row = rec.sql("FROM builds").to_dict("records")
    expected = {
        "events": len(all_events),
        "users": all_events.user_id.nunique(),
        "items": all_events.item_id.nunique(),
        "neighbors": len(rec.sql("FROM neighbors")),
        "new_events": len(today),
        "day_events": len(today),
        "known_users": today.user_id.drop_duplicates().isin(EARLIER_DAYS.user_id).mean(),
        "known_items": today.item_id.drop_duplicates().isin(EARLIER_DAYS.item_id).mean(),
        "distinct_events": 1 - 7 / len(today),
        "hit_rate": today.merge(lists).user_id.nunique() / today.user_id.nunique(),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (row["build"], row["model"], row["status"], row["settings"]) == (2, "default", "ok", str(report.settings))
    assert pd.isna(first_row["new_events"])
    assert not report.problems


@pytest.mark.slow
@pytest.mark.parametrize("problem", ANOMALOUS_DAYS)
def test_anomalous_day_is_refused_with_check_and_warned_without(open_built, caplog, problem):
    rec = open_built()
    old_neighbors = rec.sql("FROM neighbors ORDER BY ALL")
    old_models = rec.models()
    rec.load_clicks(ANOMALOUS_DAYS[problem])
    with pytest.raises(CheckError, match=f"old model stays.*{problem}.*without check"):
        rec.build(check=True)
    assert rec.sql("FROM neighbors ORDER BY ALL").equals(old_neighbors)
    assert rec.models().equals(old_models)
    assert not caplog.text
    assert problem in " ".join(rec.build().problems)
    assert problem in caplog.text
    assert not rec.build(check=True).problems
    assert fetch_statuses(rec) == ["ok", "refused", "warned", "ok"]
    assert problem in rec.sql("FROM builds").problems[1]


@pytest.mark.slow
def test_typical_share_is_median_of_past_days(open_built):
    rec = open_built()
    rec.load_clicks(ANOMALOUS_DAYS["user ids may have changed"])
    shares = [
        generate_day(day).user_id.drop_duplicates().isin(pd.concat(map(generate_day, range(day))).user_id).mean()
        for day in range(1, 14)
    ]
    assert f"0% of the users on 2024-01-15 were seen before, where {median(shares):.0%}" in rec.build().problems[0]


@pytest.mark.slow
@pytest.mark.parametrize("problem", list(ANOMALOUS_DAYS)[:3])
def test_ids_and_duplicates_are_checked_without_timestamps(open_built, problem):
    rec = open_built(EARLIER_DAYS.drop(columns="time"), [generate_day(15).drop(columns="time")])
    rec.load_clicks(ANOMALOUS_DAYS[problem].drop(columns="time"))
    with pytest.raises(CheckError, match=problem):
        rec.build(check=True)


@pytest.mark.slow
def test_anomalous_day_among_normal_days_is_refused_until_deleted(open_built):
    rec = open_built()
    rec.load_clicks([ANOMALOUS_DAYS["item ids may have changed"], *map(generate_day, range(15, 20))])
    with pytest.raises(CheckError, match="items on 2024-01-15"):
        rec.build(check=True)
    rec.sql("DELETE FROM clicks WHERE clicked_at::DATE = '2024-01-15'", write=True)
    rec.build(check=True)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["item_id", "user_id"])
def test_reassigned_ids_lower_hit_rate(open_built, side):
    rec = open_built(later_loads=map(generate_day, range(14, 17)))
    day = generate_day(17)
    rec.load_clicks(day.assign(**{side: (day[side] + 61) % 400}))
    with pytest.raises(CheckError, match="interacted with an item that the old model recommended"):
        rec.build(check=True)


@pytest.mark.slow
def test_replaced_log_is_checked(open_built):
    rec = open_built()
    rec.load_clicks([EARLIER_DAYS, TODAY], replace=True)
    rec.build(check=True)
    assert rec.sql("FROM builds").new_events[1] == len(TODAY)
    for log, problem in (
        (EARLIER_DAYS[:900], "has 900 events"),
        (EARLIER_DAYS.assign(item_id=-1 - EARLIER_DAYS.item_id), "item ids"),
    ):
        rec.load_clicks(log, replace=True)
        with pytest.raises(CheckError, match=problem):
            rec.build(check=True)


@pytest.mark.slow
def test_typical_id_turnover_passes_check(open_built):
    def generate_news_day(day):
        events = generate_day(day, first_item=400 * day)
        return events.assign(user_id=events.user_id + 10_000 * day)

    rec = open_built(pd.concat(map(generate_news_day, range(5))), map(generate_news_day, (5, 6)))
    assert fetch_statuses(rec) == ["ok"] * 3


@pytest.mark.slow
def test_several_builds_per_day_pass_check(open_built):
    new_events = pd.concat([TODAY, generate_day(15)])
    first_batch, *batches = (batch for _, batch in new_events.groupby(new_events.time.dt.floor("4h")))
    assert set(fetch_statuses(open_built(pd.concat([EARLIER_DAYS, first_batch]), batches[:7]))) == {"ok"}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"by": "user"}, {"similarity": None}, {"together": "basket"}], ids=str)
def test_hit_rate_uses_lists_of_each_model_kind(open_built, options):
    earlier_days = EARLIER_DAYS.assign(order_id=EARLIER_DAYS.user_id)
    today = TODAY.assign(order_id=TODAY.user_id)
    assert open_built(earlier_days, [today], **options).sql("FROM builds").hit_rate[1] > 0.4


@pytest.mark.slow
def test_each_model_has_separate_check_history(open_built):
    rec = open_built()
    rec.model("pages").build(**BALANCED)
    rec.load_clicks(ANOMALOUS_DAYS["item ids may have changed"])
    rec.build()
    with pytest.raises(CheckError):
        rec.model("pages").build(check=True)
    assert get_rows(rec.sql("FROM builds"), "model status")[2:] == [("default", "warned"), ("pages", "refused")]


def test_damaged_model_can_be_rebuilt(open_built):
    rec = open_built()
    rec.load_clicks(TODAY)
    rec.sql("DROP TABLE cf_model.item_scores", write=True)
    assert "were not checked" in rec.build().problems[0]
    assert len(rec.recommend(1)) == 10


@pytest.mark.slow
def test_evaluate_and_forget_skip_check_and_build_log(open_built, caplog):
    rec = open_built()
    rec.load_clicks(ANOMALOUS_DAYS["item ids may have changed"])
    rec.evaluate(**BALANCED)
    rec.forget(int(TODAY.user_id[0]))
    assert fetch_statuses(rec) == ["ok"]
    assert "ids may" not in caplog.text


@pytest.mark.slow
def test_online_retail_passes_check_for_ten_days(datasets):
    log = pd.read_csv(datasets / "online-retail/online_retail.csv.gz", parse_dates=["InvoiceDate"])
    log = log[log.InvoiceDate.between("2011-02-01", "2011-03-11")]
    with Recommender() as rec:
        for _, day in log.groupby(log.InvoiceDate.dt.floor("D").clip(pd.Timestamp("2011-03-01"))):
            rec.load_clicks(day)
            rec.build(similarity="balanced", check=True)
        rec.load_clicks(day.assign(InvoiceDate=day.InvoiceDate + DAY, StockCode="new-" + day.StockCode))
        with pytest.raises(CheckError, match="item ids"):
            rec.build(check=True)
