"""The option `layout`, for lines that hold many events."""

import pandas as pd
import pytest

from itemcf_db.errors import InputError, OptionError

PAIRS = [("0", "11"), ("0", "12"), ("0", "13"), ("1", "11")]
MATRIX = "user,A,B,C\nann,5,,0\nbo,NA,3,1\n"


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ("0 11 12 13\n1 11\n", "lists"),
        ("0,11,12\n1,11,13\n2,11,12,13,14\n", "lists"),
        ("milk,bread\nbread,eggs,jam\n", "baskets"),
        ("milk,bread,\nbread,eggs,jam\n", "baskets"),
        (MATRIX, "matrix"),
        ("user_id,101,102\n1,5,3\n2,4,4\n", "matrix"),
        (",101,102,103\n1,5,3,0\n2,4,4,1\n", "matrix"),
        ("user," + ",".join(f"i{n}" for n in range(2001)) + "\nann" + ",1" * 2001 + "\n", "matrix"),
    ],
    ids=range(8),
)
def test_error_suggests_layout(store, content, layout):
    with pytest.raises(Exception, match=f'layout="{layout}"'):
        store.load_text("clicks", content)
    assert store.load_text("clicks", content, layout=layout).loaded >= 3


@pytest.mark.parametrize(
    "source",
    [
        "0 11 12 13 \n\n1 11\n2\n",
        "0,11,12,13\n1,11,,\n",
        "user_id\titems\n0\t11 12 13\n1\t11\n",
        '{"user": 0, "items": [11, 12, 13]}\n{"user": 1, "items": [11]}\n',
        pd.DataFrame({"user": [0, 1], "items": [[11, 12, 13], [11]]}),
    ],
    ids=range(5),
)
def test_lists_layout_gives_one_click_per_item(store, source):
    report = store.load("clicks", store.write_file(source) if isinstance(source, str) else source, layout="lists")
    assert store.fetch_rows("clicks") == PAIRS
    assert report.read == 4


def test_baskets_layout_gives_one_user_per_line(store):
    for content in ('whole milk,"jam, red"\nrye bread,eggs,tea\n', "book,eggs\n", "book,eggs\n"):
        store.load_text("clicks", content, layout="baskets")
    baskets = store.db.fetch_rows(
        "SELECT list(item_id ORDER BY rowid) FROM clicks GROUP BY user_id ORDER BY min(rowid)"
    )
    assert baskets == [(["whole milk", "jam, red"],), (["rye bread", "eggs", "tea"],), (["book", "eggs"],)]


@pytest.mark.parametrize("as_frame", [False, True])
def test_matrix_with_empty_cells_keeps_zero_ratings(store, as_frame):
    path = store.write_file(MATRIX)
    store.load("ratings", pd.read_csv(path, index_col=0).rename_axis(None) if as_frame else path, layout="matrix")
    assert store.fetch_rows("ratings") == [("ann", "A", 5), ("ann", "C", 0), ("bo", "B", 3), ("bo", "C", 1)]


@pytest.mark.parametrize(("kind", "value"), [("ratings", "rating"), ("clicks", "weight")])
@pytest.mark.parametrize("header", [",7,8", "7,8"])
def test_dense_matrix_drops_zeros(store, kind, value, header):
    store.load_text(kind, f"{header}\nann,0,2\nbo,4,0.0\n", layout="matrix")
    assert store.fetch_rows(kind, f"user_id, item_id, {value}") == [("ann", "8", 2), ("bo", "7", 4)]


def test_boolean_matrix_without_users_gives_baskets(store):
    store.load_text("clicks", "milk,jam\nTrue,False\nTrue,True\nFalse,True\n", layout="matrix")
    assert store.fetch_column("clicks", "item_id") == ["milk", "milk", "jam", "jam"]
    assert len(set(store.fetch_column("clicks", "user_id"))) == 3


@pytest.mark.parametrize(("row", "cause"), [("cy,1,good,2", "'good' is not a number"), ("cy,1", "not as wide")])
def test_matrix_bad_cell_error_has_line_number(store, row, cause):
    with pytest.raises(InputError, match=f"line 4.*{cause}"):
        store.load_text("ratings", MATRIX + row, layout="matrix")
    assert store.load_text("ratings", MATRIX + row, layout="matrix", skip_bad_rows=True).bad == 1


def test_lists_layout_for_ratings_error(store):
    with pytest.raises(OptionError, match="as clicks"):
        store.load_text("ratings", "0 11 12\n", layout="lists")
