"""Any table, written in any supported dialect, loads back equal."""

import csv
import gzip
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.loading.fuzz import run_fuzzer

pytestmark = pytest.mark.slow

# Spaces around an id are dropped, and a whole column of 1.0, 2.0 is read as 1, 2.
TEXT_IDS = st.text("ab07 ,;|:\t\n\"'#=\\é中", min_size=1, max_size=6).filter(lambda id_: id_ == id_.strip())
IDS = TEXT_IDS | st.from_regex(r"[0-9]{1,20}", fullmatch=True)
TIMES = st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1)).map(lambda time: time.replace(microsecond=0))
ROWS = st.lists(st.tuples(IDS, IDS, st.integers(-20, 20).map(lambda n: n / 2), TIMES), min_size=1, max_size=8)
TIME_FORMATTERS = [
    lambda time: int(time.replace(tzinfo=UTC).timestamp()),
    lambda time: int(time.replace(tzinfo=UTC).timestamp()) * 1000,
    lambda time: time.isoformat() + "+00:00",
    lambda time: time.strftime("%d %b %Y %I:%M:%S %p"),
]


@settings(max_examples=100)
@given(
    rows=ROWS,
    sep=st.sampled_from(",;\t| "),
    header=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    format_time=st.sampled_from(TIME_FORMATTERS),
    is_compressed=st.booleans(),
)
def test_dialects_round_trip(store, rows, sep, header, line_end, quoting, encoding, format_time, is_compressed):
    lines = [["userId", "movieId", "rating", "timestamp"]] if header else []
    for user, item, rating, time in rows:
        lines.append([user, item, str(rating).replace(".", "," if sep == ";" else "."), format_time(time)])
    text = ""
    for line in lines:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=sep, quoting=quoting).writerow(line)
        text += buffer.getvalue().removesuffix("\r\n") + line_end
    # Without a header, a few ids that are full of other separators can be split more than one way.
    needs_sep = not header and any(set(user + item) & set(",;|:\t ") for user, item, *_ in rows)
    content = text.encode(encoding)
    store.load_text(
        "ratings", gzip.compress(content) if is_compressed else content, replace=True, sep=sep if needs_sep else None
    )
    assert store.fetch_rows("ratings", "user_id, item_id, rating, rated_at") == rows


def test_mutated_files_raise_only_itemcf_errors():
    outcomes, failures = run_fuzzer(seed=0, case_count=100)
    assert not failures
    assert min(outcomes["loaded"], outcomes["rejected"]) > 10
