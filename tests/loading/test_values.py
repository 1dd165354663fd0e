"""Ids, numbers and times."""

from datetime import datetime

import pytest

from itemcf_db.errors import InputError, OptionError

EXPECTED_TIME = datetime(2024, 3, 14, 15, 9)


def load_column(store, name, values, sep="\t", **options):
    others = [other for other in ("user", "item") if other != name]
    lines = [[*others, name], *([*["x"] * len(others), value] for value in values)]
    return store.load_text("clicks", "".join(sep.join(line) + "\n" for line in lines), **options)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "7", "1e3", "0x10"], ["007", "7", "1e3", "0x10"]),
        (["17850.0", "", "12.0"], ["17850", "12"]),
        (["1.0", "1.10", "1.1"], ["1.0", "1.10", "1.1"]),
        (["5", "NULL", "NA", "\\N"], ["5"]),
        (["ann", "NA", "null"], ["ann", "NA", "null"]),
        (["99999", "1e+05", "1.96E+02"], ["99999", "100000", "196"]),
        (["=1+1", "o'hara", "<b>", "\x1b[31m"], ["=1+1", "o'hara", "<b>", "\x1b[31m"]),
    ],
)
def test_ids_are_normalized(store, cells, expected):
    report = load_column(store, "user", cells)
    assert store.fetch_column("clicks", "user_id") == expected
    assert report.without_user == len(cells) - len(expected)


@pytest.mark.parametrize(
    ("cells", "remark"),
    [(["9", "1,014"], "is not 1014"), (["1", "1.0"], "two ids"), (["ann", "NULL"], "NULL is an id")],
)
def test_ambiguous_id_is_kept_and_reported(store, cells, remark):
    assert remark in load_column(store, "user", cells).lines()[0]
    assert store.fetch_column("clicks", "user_id") == cells


@pytest.mark.parametrize(("value", "cause"), [("9.78031E+12", "rounded"), ("Total", "totals")])
def test_spreadsheet_artifact_in_ids_is_bad_row(store, value, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        load_column(store, "item", ["12", value])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.5", "-2", "", "n/a", "1e2"], {}, [1.5, -2, 1, 1, 100]),
        (["1,5", "1.234", "1,234", "1.234,5"], {}, [1.5, 1234, 1.234, 1234.5]),
        (["1.5", "1.234", "1,234", "1,234.5"], {}, [1.5, 1.234, 1234, 1234.5]),
        (["1\xa0234,5", "1'000", "\u22122"], {}, [1234.5, 1000, -2]),
        (["1.234"], {}, [1.234]),
        (["1.234"], {"decimal": ","}, [1234]),
    ],
)
def test_number_formats_are_parsed(store, cells, options, expected):
    load_column(store, "weight", cells, **options)
    assert store.fetch_column("clicks", "weight") == expected


@pytest.mark.parametrize(("value", "sep"), [("1,234", "\t"), ("1.234", ";")])
def test_ambiguous_decimal_separator_error(store, value, sep):
    with pytest.raises(InputError, match=r"line 3.*--decimal"):
        load_column(store, "weight", ["2", value], sep)


@pytest.mark.parametrize(
    "cells",
    [
        *("1710428940", "1710428940.0", "1710428940000", "1710428940000000", "1710428940000000000"),
        *("1,710,428,940", "20240314150900", "2024-03-14 15:09:00", "2024-03-14T15:09:00Z"),
        *("2024-03-14T17:09:00+02:00", "2024-03-14 17:09+02", "2024-03-14 10:09:00 -0500"),
        *("2024-03-14 15:09:00.000 UTC", "2024/3/14 15:09", "2024-03-14 03:09:00 PM", "14.03.2024 15:09"),
        *("3/14/24 3:09 pm", "14-Mar-2024 15:09", "March 14th, 2024 at 3:09\u202fPM", "2024年3月14日 15:09"),
        *("Thu, 14 Mar 2024 16:09:00 +0100", "14/Mar/2024:15:09:00 +0000"),
    ],
)
def test_times_become_utc(store, cells):
    load_column(store, "time", [cells, ""])
    assert store.fetch_column("clicks", "clicked_at") == [EXPECTED_TIME, None]


@pytest.mark.parametrize(
    ("cells", "time_format", "expected"),
    [
        ("01/02/2024", "dmy", datetime(2024, 2, 1)),
        ("01/02/2024", "%m/%d/%Y", datetime(2024, 1, 2)),
        ("45365.63125", "excel", EXPECTED_TIME),
        ("86400000", "ms", datetime(1970, 1, 2)),
        ("20240314", None, datetime(2024, 3, 14)),
        ("964,982,703", None, datetime(2000, 7, 30, 18, 45, 3)),
    ],
)
def test_time_formats(store, cells, time_format, expected):
    load_column(store, "time", [cells], time_format=time_format)
    assert store.fetch_column("clicks", "clicked_at") == [expected]


def test_late_date_determines_day_month_order(store):
    load_column(store, "time", ["01/02/2024"] * 3000 + ["13/02/2024"])
    assert store.fetch_column("clicks", "clicked_at")[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], 'time_format="dmy"'),
        (["13/01/2024", "01/13/2024"], 'time_format="dmy"'),
        (["45365.5"], 'time_format="excel"'),
        # The cause of a bad row is stored text, which names the flag in every interface.
        (["2024-02-30"], "--time-format"),
        (["infinity"], "--time-format"),
        (["1", "1e30"], "--time-format"),
    ],
)
def test_ambiguous_time_requires_time_format(store, cells, message):
    with pytest.raises(InputError, match=message):
        load_column(store, "time", cells)


def test_invalid_time_pattern_error(store):
    with pytest.raises(OptionError, match="time_format"):
        load_column(store, "time", ["2024"], time_format="%Q")
