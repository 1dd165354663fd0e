"""A source that was loaded is recognized, so that it is neither counted twice nor overwritten."""

import re
import shutil

import pandas as pd
import pytest

from itemcf_db.errors import InputError, StorageError
from itemcf_db.output.files import validate_output_path

LOG = "user,visit,item,tick,kind,n\nann,s1,A,5,view,2\n,s2,B,6,buy,3\nbo,s3,A,7,buy,4\n"
OTHER_COLUMN_OPTIONS = [{"time_col": "tick"}, {"event_col": "kind"}, {"weight_col": "n"}, {"user_col": "visit"}]


@pytest.mark.parametrize("options", OTHER_COLUMN_OPTIONS)
@pytest.mark.parametrize("second_source", ["same", "copy", "longer", "frame"])
def test_reload_with_other_columns_error(store, options, second_source):
    path = store.write_file(LOG)
    first = pd.read_csv(path) if second_source == "frame" else path
    second = {"copy": store.write_file(LOG), "longer": store.write_file(LOG + "cy,s4,C,8,buy,1\n")}.get(
        second_source, first
    )
    store.load("clicks", first)
    with pytest.raises(InputError, match=r"count twice.*replace=True") as raised:
        store.load("clicks", second, **options)
    assert len(store.fetch_rows("clicks")) == 2
    store.db.execute(re.search('"(DELETE.*)"', str(raised.value))[1])
    assert store.load("clicks", second, **options).loaded == len(store.fetch_rows("clicks")) >= 2


def test_reload_with_other_time_format_error(store):
    path = store.write_file("user,item,rating,date\nann,A,4,01/02/2024\n")
    store.load("ratings", path, time_format="mdy")
    with pytest.raises(InputError, match="count twice"):
        store.load("ratings", path, time_format="dmy")
    assert store.load("ratings", path, time_format="dmy", replace=True).loaded == 1


def test_reload_of_format_1_load_adds_no_duplicates(store):
    store.load("clicks", path := store.write_file(LOG))
    store.db.execute("UPDATE cf_work.loads SET first_bytes = NULL, read_as = NULL")
    assert store.load("clicks", path).loaded == 0
    with pytest.raises(InputError, match="count twice"):
        store.load("clicks", path, time_col="tick")


def test_reload_with_other_options_allowed_without_double_counting(store):
    path = store.write_file(LOG)
    assert store.load("clicks", path, where="kind = 'view'").loaded == 1
    assert store.load("clicks", path, where="kind = 'view'", sep=",").loaded == 0
    assert store.load("clicks", path, where="kind = 'buy'", weight_col="n").loaded == 1


@pytest.mark.parametrize("change", ["renamed", "copied", "grown"])
def test_moved_input_is_not_overwritten(store, change):
    store.load("clicks", store.write_file(LOG, "old/log.csv"))
    (shutil.copytree if change == "copied" else shutil.move)(store.directory / "old", store.directory / "new")
    if change == "grown":
        store.write_file(LOG + "cy,s4,C,8,buy,1\n", "new/log.csv")
    with pytest.raises(StorageError, match="one of the inputs"):
        validate_output_path(store.db, store.directory / "new/log.csv")
    unrelated_path = store.write_file("user,item\n", "new/lists.csv")
    assert validate_output_path(store.db, unrelated_path) == unrelated_path


def test_format_1_input_is_identified_by_size_and_mtime(store):
    store.load("clicks", path := store.write_file(LOG))
    store.db.execute("UPDATE cf_work.loads SET first_bytes = NULL")
    with pytest.raises(StorageError, match="one of the inputs"):
        validate_output_path(store.db, shutil.copy2(path, store.directory / "elsewhere.csv"))
