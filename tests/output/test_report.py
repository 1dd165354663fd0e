"""The HTML report and its charts."""

import base64
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

from itemcf_db import Recommender
from itemcf_db.output.report import charts
from itemcf_db.output.report.page import format_significant_digits
from tests.helpers.cli import CART, TIMEOUT_SECONDS, digest_tables, run_query

SCRIPT_INJECTION = '</td><script>document.title="ran"</script><img src=x onerror="document.title=`ran`">{{ 7 * 7 }}'


def render_report(cli):
    cli("report", "out.html").assert_success()
    return Path("out.html").read_text()


def decode_charts(page):
    return [base64.b64decode(image).decode() for image in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)]


@pytest.mark.slow
def test_full_report_is_self_contained_and_read_only(cli, films):
    cli("tune", "--trials", 3).assert_success()
    original_digest = digest_tables(films)
    page = render_report(cli)
    assert digest_tables(films) == original_digest
    assert len(decode_charts(page)) == page.count("<img") == 5
    assert not re.search(r"https?:|<script|<link|url\(", page)
    assert not any(re.search(r'href="(?!#)', chart) for chart in decode_charts(page))
    for expected_text in ("best of 4 trials", "trending", "because you liked", "Events over time"):
        assert expected_text in page


@pytest.mark.slow
def test_report_shows_signal_weights_and_user_segments(cli, purchases):
    new_user_query = "SELECT 'new' || user_id AS user_id, item_id, event, clicked_at FROM clicks WHERE event = 'buy'"
    cli("load", "clicks", "--query", f"{new_user_query} ORDER BY clicked_at DESC LIMIT 30").assert_success()
    model = cli("evaluate", "--format", "json").records()[0]
    page = render_report(cli)
    text = " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())
    cold_count = model["users_cold"]
    known_count = model["users_tested"] - cold_count
    assert f"Known users (ndcg@10, {known_count} tested) model {format_significant_digits(model['for_known'])}" in text
    assert f"New users (ndcg@10, {cold_count} tested) model {format_significant_digits(model['for_cold'])}" in text
    for name, weight, description, session_weight, new_user_weight in run_query(purchases, "FROM signals"):
        assert f"{name} {weight:.3f} {session_weight:.3f} {new_user_weight:.3f} {description}" in text
    assert "Signal weights" in text
    assert CART in text and CART not in page


def test_small_values_keep_significant_digits():
    formatted_values = [format_significant_digits(value) for value in (0.25, 0.0014, 0.00001234, -1.5, 100, 0, None)]
    assert formatted_values == ["0.250", "0.00140", "0.0000123", "-1.50", "100", "0", ""]


@pytest.mark.parametrize("scores", [(0.0000031, 0.0000012), (0.0014003, 0.0014001), (0.25, 0.0014)])
def test_axis_ticks_have_no_offset_or_exponent(scores):
    rows = [{"name": "a", "metric": "mrr", "n": 5, "mrr": score, "score": score, "coverage": 0.5} for score in scores]
    for image in (charts.plot_baseline_comparison(rows), charts.plot_tuning_trials(rows)):
        (svg,) = decode_charts(f'src="{image}"')
        labels = re.findall(r"<!-- ([^a-z%]+|.*1e.*) -->", svg)  # Matplotlib writes each label as a comment.
        ticks = [float(label) for label in labels if "e" not in label]
        assert len(labels) == len(set(ticks)) > 1
        assert max(scores) / 2 <= max(ticks) <= 2 * max(scores)


@pytest.mark.slow
def test_report_without_trials_timestamps_or_titles(cli, small):
    page = render_report(cli)
    assert "itemcf-db tune" in page and "User u" in page
    assert "Events over time" not in page and "None" not in page and "Signal weights" not in page


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--by user", "--similarity pearson --neighborhood rated", "--similarity none"])
def test_report_for_non_default_models(cli, films, options):
    cli("build", *options.split()).assert_success()
    page = render_report(cli)
    assert all(word in page for word in options.split())
    assert "None" not in re.sub(r'src="[^"]+"', "", page)


@pytest.mark.slow
def test_report_with_too_little_data_to_evaluate(cli):
    Path("one.csv").write_text("user,item\nu1,A\n")
    cli("load", "clicks", "one.csv").assert_success()
    cli("build").assert_success()
    assert "could not be evaluated" in render_report(cli)


def test_html_in_ids_and_titles_is_escaped_in_browser(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not on PATH")
    with Recommender() as recommender:
        recommender.load_clicks(pd.DataFrame({"user": [SCRIPT_INJECTION, "b", "b"], "item": ["A", "A", "B"]}))
        recommender.load_items(pd.DataFrame({"item_id": ["A", "B"], "title": SCRIPT_INJECTION}))
        recommender.build()
        recommender.report("out.html")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, "--dump-dom", (tmp_path / "out.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True).stdout
    assert "<title>itemcf-db report</title>" in page
    assert "<script" not in page and '<img src="x"' not in page
    for expected_text in (f"User {SCRIPT_INJECTION}", f"<td>{SCRIPT_INJECTION}</td>", f"liked {SCRIPT_INJECTION}"):
        assert expected_text in unescape(page)
