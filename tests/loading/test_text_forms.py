"""One table in the text formats that people and programs produce."""

import bz2
import gzip
import re

import pyarrow as pa
import pytest

from itemcf_db.errors import InputError, LimitError, OptionError
from itemcf_db.loading import loader

CLEAN_CSV = "user,item,rating\nu1,007,4.5\nu2,7,3\n"
EXPECTED_ROWS = [("u1", "007", 4.5), ("u2", "7", 3.0)]
FORMATS = {
    "clean": CLEAN_CSV,
    "no header": "u1,007,4.5\nu2,7,3",
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "colons": CLEAN_CSV.replace(",", "::"),
    "aligned by spaces": " u1   007  4.5\n u2     7    3\n",
    "decimal commas": "u1;007;4,5\nu2;7;3,0\n",
    "header in words": " User ID , ITEM-ID ,Rating \nu1,007,4.5\nu2,7,3\n",
    "other order": "rating,note,item,user\n4.5,x,007,u1\n3,y,7,u2\n",
    "title": "User item ratings, 2024\nCustomer,ACME\n\n" + CLEAN_CSV,
    "title without a header": "Ratings for May,,\n\nu1,007,4.5\nu2,7,3\n",
    "separator hint": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "blank rows": "\n\nuser,item,rating\n\nu1,007,4.5\n  \n,,\nu2,7,3\n,,\n\n",
    "mixed line ends": "user,item,rating\r\nu1,007,4.5\nu2,7,3\r",
    "doubled returns": CLEAN_CSV.replace("\n", "\r\r\n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "spaces and quotes": '"user", "item", "rating"\n"u1",  "007" , 4.5\nu2 , 7, "3"\n',
    "joined by cat": "\ufeffuser,item,rating\nu1,007,4.5\n\ufeffuser,item,rating\nu2,7,3\n",
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "zstd": pa.compress(CLEAN_CSV.encode(), "zstd", asbytes=True),
    "json lines": '{"user":"u1","item":"007","rating":4.5}\n\n{"item":7,"rating":3,"user":"u2"}\n',
    "fenced json": '```\n{"user":"u1","item":"007","rating":4.5}\n{"user":"u2","item":7,"rating":3}\n```',
    "json array": '[\n {"user":"u1","item":"007","rating":4.5},\n {"user":"u2","item":7,"rating":3}]',
}
LONG_CSV = "user,item,rating\n" + "".join(f"{n},{n},4\n" for n in range(30_000))


@pytest.mark.parametrize("format_name", FORMATS)
def test_text_formats_give_same_rows(store, format_name):
    report = store.load_text("ratings", FORMATS[format_name])
    assert store.fetch_rows("ratings") == EXPECTED_ROWS
    assert (report.read, report.loaded) == (2, 2)


@pytest.mark.parametrize(
    ("tail", "expected_row"),
    [
        ("5,007,3.7\n", ("5", "007", 3.7)),
        ("5,6,1\r\n7,8,2\n", ("7", "8", 2)),
        ('5,"big" one,1\n', ("5", '"big" one', 1)),
        ("#5,it's,1\n", ("#5", "it's", 1)),
        ("5,Amélie à la plage,1\n".encode("cp1252"), ("5", "Amélie à la plage", 1)),
    ],
)
def test_late_irregular_row_is_parsed(store, tail, expected_row):
    store.load_text("ratings", LONG_CSV.encode() + (tail if isinstance(tail, bytes) else tail.encode()))
    assert store.fetch_rows("ratings")[-1] == expected_row


@pytest.mark.parametrize("first", ["u1,A", "alice,Apples", "#1,A", "user1,item1"])
def test_headerless_file_keeps_first_row(store, first):
    store.load_text("clicks", f"{first}\nu1,B\nu2,A\n")
    assert store.fetch_rows("clicks") == [tuple(first.split(",")), ("u1", "B"), ("u2", "A")]


@pytest.mark.parametrize("rows", ["1,2\n3,4\n", "u1,i2\nu3,i4\nu5,i6\n"])
def test_unknown_header_names_require_column_options(store, rows):
    with pytest.raises(InputError, match=r"'who', 'what'.*user_col and item_col"):
        store.load_text("clicks", "who,what\n" + rows)
    assert store.load_text("clicks", "who,what\n" + rows, user_col="WHO", item_col=2).loaded == rows.count("\n")


def test_header_option_overrides_detection(store):
    store.load_text("clicks", "who,what\nann,tea\n", header=True, user_col=2, item_col="1")
    store.load_text("clicks", "user,item\n", header=False)
    assert store.fetch_rows("clicks") == [("tea", "ann"), ("user", "item")]


def test_headerless_click_roles_are_inferred_from_values(store):
    store.load_text("clicks", "u1,A,1700000000,buy,2\n")
    assert store.fetch_rows("clicks", "event, weight, year(clicked_at)") == [("buy", 1, 2023)]


def test_none_disables_column(store):
    store.load_text("clicks", "user,item,quantity,time\nu1,A,7,noon\n", weight_col="none", time_col="none")
    assert store.fetch_rows("clicks", "weight, clicked_at") == [(1, None)]


@pytest.mark.parametrize(("encoding", "title"), [("cp1252", "Les Misérables"), ("gb18030", "霸王别姬 (1993)")])
def test_encoding_is_detected_and_reported(store, encoding, title):
    report = store.load_text("items", f"id,title\n1,{title}\n".encode(encoding))
    assert store.fetch_column("items", "title") == [title]
    reported_encoding = re.search(r"separated (\S+) text", report.lines()[0])[1]
    assert title.encode(reported_encoding) == title.encode(encoding)  # Several code pages may fit a short text.


def test_encoding_option_overrides_detection(store):
    content = "id,title\n1,Брат\n".encode("cp1251")
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        store.load_text("items", content, encoding="utf-8")
    store.load_text("items", content, encoding="cp1251")
    assert store.fetch_column("items", "title") == ["Брат"]


def test_stray_quotes_stay_in_titles(store):
    titles = ['"Weird Al" Yankovic', '"Heroes', "Low", '12" mix']
    store.load_text("items", "id,title\n" + "".join(f"{n},{title}\n" for n, title in enumerate(titles[:3])))
    store.load_text("items", f"id\ttitle\n3\t{titles[3]}\n")
    assert sorted(store.fetch_rows("items", "item_id, title")) == [(str(n), title) for n, title in enumerate(titles)]


def test_late_json_key_becomes_column(store):
    store.load_text("clicks", '{"user": 1, "item": 2}\n' * 3000 + '{"user": 1, "item": 2, "qty": -1}\n')
    assert store.fetch_column("clicks", "weight")[-2:] == [1, -1]


@pytest.mark.parametrize(
    ("content", "options", "error", "message"),
    [
        ("", {}, InputError, "is empty"),
        (bytes(range(32)) * 9, {}, InputError, "is not text"),
        (gzip.compress(LONG_CSV.encode())[:-30], {}, InputError, "Cannot read"),
        (b"PAR1\x15\x04 cut short", {}, InputError, "Cannot read"),
        (CLEAN_CSV + "x" * 1_000_001, {}, LimitError, "line 4: over the limit"),
        (LONG_CSV + f"1,{'x' * 1_000_001},1\n", {}, LimitError, "line 30002: over the limit"),
        ("1," * 2001 + "1\n", {}, LimitError, "2,002 columns"),
        ("u1,A\n", {}, InputError, "rating_col.*load as clicks"),
        ("u1,A,1700000000\n", {}, InputError, "rating_col"),
        ("user,item,rating,Rating\n1,2,3,4\n", {}, InputError, "columns 3 and 4 are both named"),
        ("1~2~3\n", {}, InputError, "pass sep"),
        (CLEAN_CSV, {"user_col": "who"}, OptionError, "no column 'who'"),
        (CLEAN_CSV, {"user_col": 0}, OptionError, "from 1 to 3"),
        (CLEAN_CSV, {"user_col": 1, "item_col": "user"}, OptionError, "same column"),
        (CLEAN_CSV, {"title_col": 1}, OptionError, "does not apply"),
        (CLEAN_CSV, {"encoding": "rot13"}, OptionError, "^encoding cannot be"),
        (CLEAN_CSV, {"sep": ""}, OptionError, "^sep cannot be"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_invalid_input_error_names_cause(store, content, options, error, message):
    with pytest.raises(error, match=message):
        store.load_text("ratings", content, **options)


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1251", ["Белая кружка"] * 40),
        ("cp1250", ["Żółty kubek", "Łyżka stołowa", "Świeca zapachowa"] * 13),
        ("cp1253", ["Λευκή κούπα"] * 20),
        ("cp1252", ["Gift £10", *["RED MUG"] * 300]),
    ],
)
def test_legacy_code_pages_are_detected(store, encoding, titles):
    content = "".join(f"{n},{title}\n" for n, title in enumerate(titles))
    report = store.load_text("items", content.encode(encoding), title_col=2)
    assert sorted(store.fetch_column("items", "title")) == sorted(titles)
    assert "--encoding" in report.lines()[0]


def test_multiline_cells_span_blocks_in_tolerant_parser(store):
    title = 'one,\n""two"",\n' * 40
    rows = "".join(f'{n},"{title}"\n' for n in range(5000))
    assert store.load_text("items", f"id,title\n{rows}1,2,3\n", skip_bad_rows=True).loaded == 5000
    assert set(store.fetch_column("items", "title")) == {title.replace('""', '"')}
    assert store.fetch_column("bad_rows", "line") == [2 + 5000 * 81]


def test_truncated_json_line_is_stored_unescaped(store):
    content = '\n{"user": "bo", "item": 1}\n\n{"user": "zo\\u00eb@example.com", "it\n'
    assert store.load_text("clicks", content, skip_bad_rows=True).loaded == 1
    assert store.fetch_rows("bad_rows", "line, content") == [(4, '{"user": "zoë@example.com", "it')]


@pytest.mark.slow
@pytest.mark.parametrize("width", [3, 11, 19])
def test_long_file_uses_fast_path_without_checkpoint_rewrite(file_store, tmp_path, monkeypatch, width):
    path = tmp_path / "long.csv"
    db = file_store.db
    ids = ", ".join(f"left(md5(n || '{side}'), {width + 8}) AS {side}" for side in ("user", "item"))
    db.execute(f"COPY (SELECT {ids} FROM range(700_000) AS numbers (n)) TO '{path}'")
    monkeypatch.setattr(loader, "validate_rows", None)
    assert file_store.load("clicks", path).loaded == 700_000
    group_count_query = "SELECT count(DISTINCT row_group_id) FROM pragma_storage_info('clicks')"
    group_count = db.fetch_value(group_count_query)
    db.checkpoint()
    assert db.fetch_value(group_count_query) == group_count
