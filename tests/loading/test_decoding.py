"""Encodings, compression, time zones and the errors of frame libraries."""

from compression import bz2, gzip, lzma, zstd
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from itemcf_db.errors import InputError
from itemcf_db.loading.sources.text import BLOCK_BYTES

CLICKS = b"user,item\nu1,A\nu2,B\n"
SKIPPABLE_FRAME = b"\x5e\x2a\x4d\x18\x04\x00\x00\x00note"
POUND_TITLES = ["£", "£2.55", "Price (£)", "GIFT VOUCHER £20", "£5 off", "£5 £10 £20"]


def load_times(store, values, **options):
    store.load_text("clicks", "user\titem\ttime\n" + "".join(f"u\tA\t{value}\n" for value in values), **options)
    return store.fetch_column("clicks", "clicked_at")


@pytest.mark.parametrize("row_count", [51, 1020])
@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1251", "Белая кружка"),
        ("gbk", "红色的陶瓷杯子"),
        ("cp949", "하얀 머그컵"),
        ("cp932", "千と千尋の神隠し"),
        ("cp874", "แก้วสีขาว"),
        ("utf-8", "£"),
        ("utf-8-sig", "Größe"),
        ("utf-16", "Größe"),
        *(("cp1252", title) for title in ["Größe", "Smørrebrød", "Mug®", *POUND_TITLES]),
    ],
)
def test_sparse_non_ascii_text_is_decoded_and_reported(store, encoding, title, row_count):
    titles = [title if index % 51 == 50 else f"Plain mug {index}" for index in range(row_count)]
    content = "id,title\n" + "".join(f"{index},{title}\n" for index, title in enumerate(titles))
    report = store.load_text("items", content.encode(encoding))
    assert sorted(store.fetch_column("items", "title")) == sorted(titles)
    assert repr(title) in report.lines()[0]


def test_non_ascii_text_after_first_blocks_is_detected(store):
    store.load_text("clicks", b"user,item\n" + b"1,plain\n" * 80_000 + "2,Белая кружка\n".encode("cp1251"))
    assert store.fetch_rows("clicks")[-1] == ("2", "Белая кружка")


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_utf8_character_across_block_boundary(store, line_end):
    start = f"1,{'x' * 97}{line_end}" * (BLOCK_BYTES // 100) + "2,"
    item = "x" * (BLOCK_BYTES - len(start) - 1) + "茶é"
    store.load_text("clicks", f"{start}{item}{line_end}", header=False)
    assert store.fetch_rows("clicks")[-1] == ("2", item)


def test_files_with_different_samples_share_one_report_line(store):
    report = store.load(
        "clicks", [store.write_file(f"user,item\nu1,{item}\n") for item in ("plain", "thé\x1b[0m", "café")]
    )
    assert "and 2 more sources" in report.lines()[0]
    assert report.lines()[0].endswith(r"'thé\x1b[0m'.")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLICKS, mtime=0) + bytes(512),
        SKIPPABLE_FRAME + zstd.compress(CLICKS) + SKIPPABLE_FRAME,
        *(module.compress(CLICKS[:12]) + module.compress(CLICKS[12:]) for module in (gzip, bz2, lzma, zstd)),
    ],
    ids=["padded gzip", "skippable frames", "two gzip members", "two bzip2 streams", "two xz streams", "two frames"],
)
def test_valid_compressed_file_loads(store, content):
    store.load_text("clicks", content)
    assert store.fetch_rows("clicks") == [("u1", "A"), ("u2", "B")]


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_damaged_compressed_file_raises_input_error(store, module, is_truncated):
    content = module.compress(CLICKS * 50)
    with pytest.raises(InputError, match="Cannot read"):
        store.load_text("clicks", content[:-6] if is_truncated else content[:10] + b"\xff" * 200)


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        *[("BST", 11), ("bst ", 11), ("PDT", 19), ("CEST", 10), ("PST", 20), ("AEST", 2), ("UTC", 12), ("GMT+2", 10)],
        *[("America/New_York", 16), ("+0200 CEST", 10), ("GMT+0800 (China Standard Time)", 4), ("+0800 CST", 4)],
    ],
)
def test_time_zone_is_converted_to_utc(store, zone, hour):
    values = [f"2024-07-01 12:00:00 {zone}", f"1 Jul 2024 12:00 PM {zone}", "2024-07-01 12:00:00.0"]
    assert load_times(store, values) == [datetime(2024, 7, 1, hour)] * 2 + [datetime(2024, 7, 1, 12)]


@pytest.mark.parametrize(("zone", "hour"), [("BST", 11), ("PDT", 19), ("UTC", 12), ("Asia/Tokyo", 3)])
def test_time_zone_in_pattern_is_converted_to_utc(store, zone, hour):
    times = load_times(store, [f"Mon Jul 01 12:00:00 {zone} 2024"], time_format="%a %b %d %H:%M:%S %Z %Y")
    assert times == [datetime(2024, 7, 1, hour)]


@pytest.mark.parametrize("zone", ["IST", "CST", "AST", "XYZ"])
@pytest.mark.parametrize("time_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_ambiguous_time_zone_error(store, zone, time_format):
    with pytest.raises(InputError, match=f"line 2.*{zone}.*ambiguous or unknown time zone"):
        load_times(store, [f"2024-07-01 12:00:00 {zone}"], time_format=time_format)


@pytest.mark.parametrize("time_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_cst_beside_cdt_is_us_central_time(store, time_format):
    times = load_times(store, ["2024-01-01 12:00:00 CST", "2024-07-01 12:00:00 CDT"], time_format=time_format)
    assert times == [datetime(2024, 1, 1, 18), datetime(2024, 7, 1, 17)]


def create_failing_stream():
    def generate_batches():
        yield pa.record_batch({"user": [1], "item": [2]})
        raise RuntimeError("connection lost")

    return pa.RecordBatchReader.from_batches(pa.schema({"user": pa.int64(), "item": pa.int64()}), generate_batches())


@pytest.mark.parametrize(
    "create_source",
    [
        lambda: pl.LazyFrame({"user": ["x"], "item": [1]}).cast({"user": pl.Int64}),
        lambda: pl.LazyFrame({"user": [1]}).select("missing"),
        lambda: pd.DataFrame({"user": ["\udce9"], "item": [1]}, dtype=object),
        lambda: pd.DataFrame({"user": [1], "item": [1]}, index=pd.MultiIndex.from_tuples([(1, 2)], names=["a", "a"])),
        lambda: duckdb.connect().sql("SELECT error('failed') AS user, 1 AS item"),
        create_failing_stream,
    ],
    ids=["polars cast", "polars column", "pandas surrogate", "pandas index", "relation", "arrow stream"],
)
def test_library_error_becomes_input_error(store, create_source):
    with pytest.raises(InputError, match="Cannot read") as raised:
        store.load("clicks", create_source())
    assert raised.value.__cause__ is not None
