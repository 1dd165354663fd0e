"""Loads mutated files until a deadline. A load may raise only ItemCFError, and must then change nothing.

python tests/loading/fuzz.py --seconds 600 --seed 1
"""

import argparse
import gzip
import io
import logging
import random
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_db.connections.opening import open_database
from itemcf_db.errors import ItemCFError, QueryError
from itemcf_db.loading.loader import load_sources, stage_sources
from itemcf_db.options.loading import LoadOptions

TEXTS = [
    "userId,movieId,rating,timestamp\n1,007,4.5,964982703\n2,7,3,964981247\n,8,1,964981248\n",
    "1::1193::5::978300760\n1::661::3::978302109\n2::661::4::978302110\n",
    "Report\n\nuser;item;rating;date\r\nu1;A;3,5;13.01.2024 10:00\r\nu2;B;1.234,5;02.02.2024\r\n",
    'item_id,title,genres,price,in_stock\n1,"Amélie, ""la""",A|B,4.5,true\n2,"two\nlines",C,7,no\n',
    'id\tname\n1\t"Weird Al" Yankovic\n2\t12" mix\n',
    "1 2 3.5\n1  3 4\n2 2 1\n",
    "user|item|event|qty|time\nu|i|buy|-2|2024-01-02T03:04:05+02:00\nv|i|view||Jan 3, 2024 4:05 PM\n",
    '{"user": 1, "item": "A", "rating": 4, "tags": ["x"]}\n{"user": 2.0, "item": "B", "rating": 1, "ts":5}\n',
    '[{"user": 1, "item": "A", "rating": 4}, {"user": null, "item": {"a": 1}}]',
    "alice\nbob\n",
]
TOKENS = [
    *(bytes([byte]) for byte in b"\"',;\t|: \r\n\0\\#{}[]%-+.e9\xff\xc3\x1f\x1a"),
    *(b"::", b'""', b"\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"sep=", b"NULL", b"nan", b"inf", b"1e999"),
    *(b"9" * 19, b"-9223372036854775808", b"\\ud800", b"\\u0000", b"rowid", b"_c0", b"title", b"Total"),
    *(b"user,item", b"categories", b"0000-00-00", b"infinity", "٣²İ".encode(), b"[" * 2000, b"```"),
]
OPTIONS = [
    *[{}] * 12,
    *({"skip_bad_rows": True}, {"skip_bad_rows": True, "replace": True}, {"replace": True}),
    *({"header": True}, {"header": False}, {"sep": ","}, {"sep": "::"}, {"sep": "é"}, {"decimal": ","}),
    *({"encoding": "utf-16"}, {"encoding": "utf-8"}, {"item_col": 1}, {"item_col": "title"}),
    *({"time_format": "%d.%m.%Y"}, {"time_format": "excel"}, {"time_format": "us"}, {"where": "rating > 3"}),
    *({"layout": "lists"}, {"layout": "baskets"}, {"layout": "matrix"}, {"layout": "matrix", "skip_bad_rows": True}),
]


def build_seed_files():
    parquet_file = io.BytesIO()
    workbook_file = io.BytesIO()
    workbook = openpyxl.Workbook()
    pq.write_table(pa.table({"user": [1.0, None], "item": ["A", "B"], "rating": [4, 5], "ts": [1, 2]}), parquet_file)
    for row in (["user", "item", "rating"], [1, "A", 4.5], [2, "B", 3]):
        workbook.active.append(row)
    workbook.save(workbook_file)
    texts = [text.encode(name) for text in TEXTS for name in ("utf-8", "utf-8", "utf-8", "cp1252", "utf-16")]
    return [*texts, parquet_file.getvalue(), workbook_file.getvalue(), gzip.compress(texts[0], mtime=0)]


def mutate_file(rng, seed_files):
    content = bytearray(rng.choice(seed_files))
    for _ in range(rng.choice((1, 1, 2, 3, 8))):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice((0, 0, 1, 1, 5, 40))
        fragment = rng.choice(seed_files)[rng.randrange(40) :][:60]
        content[start:end] = rng.choice(
            (*rng.sample(TOKENS, 4), b"", rng.randbytes(1), fragment, content[start:end] * 9)
        )
    return bytes(content)


def run_fuzzer(seed, seconds=float("inf"), case_count=float("inf")):
    """Return the count of each outcome, and one example of each kind of failure."""
    rng = random.Random(seed)
    seed_files = build_seed_files()
    deadline = time.monotonic() + seconds
    outcomes = Counter()
    failures = {}
    with tempfile.TemporaryDirectory() as directory, closing(open_database(None)) as db:
        db.execute("SET threads = 1")
        create_items = db.fetch_value("SELECT sql FROM duckdb_tables() WHERE table_name = 'items'")
        while time.monotonic() < deadline and outcomes.total() < case_count:
            if outcomes.total() % 20 == 0:
                db.execute(f"DELETE FROM ratings; DELETE FROM clicks; DROP TABLE items; {create_items}")
                db.execute("DELETE FROM cf_work.loads; DELETE FROM bad_rows")
            path = Path(directory) / "input"
            content = mutate_file(rng, seed_files)
            path.write_bytes(content)
            kind = rng.choice(("ratings", "ratings", "clicks", "clicks", "items", "items", "users"))
            options = rng.choice(OPTIONS)
            try:
                outcomes[_attempt_load(db, kind, path, LoadOptions(**options))] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in a Rust library is not an Exception.
                outcomes["failed"] += 1
                example = f"{kind} {options} {content[:600]!r}\n{traceback.format_exc(-3)}"
                failures.setdefault(f"{type(error).__name__}: {str(error)[:25]}", example)
    return outcomes, failures


def _attempt_load(db, kind, path, options):
    row_counts_query = (
        "SELECT (SELECT count(*) FROM ratings), (SELECT count(*) FROM clicks), (SELECT count(*) FROM items)"
    )
    counts_before = db.fetch_rows(row_counts_query)
    try:
        if kind == "users":
            report = stage_sources(db, kind, path, options).report
        else:
            report = load_sources(db, kind, path, options)
    except QueryError:
        raise  # It is an ItemCFError, but its message is about generated SQL.
    except ItemCFError as error:
        str(error).encode()
        assert db.fetch_rows(row_counts_query) == counts_before
        return "unreadable" if str(error).startswith(("Cannot read", "Cannot load")) else "rejected"
    "".join(report.lines()).encode()
    if kind in ("ratings", "clicks") and not options.replace:
        assert sum(db.fetch_rows(row_counts_query)[0]) == sum(counts_before[0]) + report.loaded
        assert load_sources(db, kind, path, options).loaded == 0
    return "loaded"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable()  # Most catalogs here match no event.
    outcomes, failures = run_fuzzer(arguments.seed, arguments.seconds)
    print(*failures.values(), dict(outcomes), sep="\n")
    raise SystemExit(bool(failures))
