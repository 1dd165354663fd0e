"""Values whose DuckDB `hash()` collides are different values, and reports and warnings are true."""

import pytest

from itemcf_db.progress import log

FIRST_ID = "SKU-0003-COL-002"
SECOND_ID = "SKU-0008-COL-009"


def test_clean_file_reports_no_duplicates(store):
    rows = "".join(f"{10_000_000 + user},{1_000_000 + item}\n" for user in range(100) for item in range(100))
    assert store.load_text("clicks", "user,item\n" + rows).notes == ()


def test_json_keys_with_equal_hashes_are_both_columns(store):
    store.load_text("items", f'{{"id": 1, "{FIRST_ID}": 2}}\n{{"id": 2, "{SECOND_ID}": 3}}\n')
    assert set(store.fetch_rows("items", f'"{FIRST_ID}", "{SECOND_ID}"')) == {(2, None), (None, 3)}


def test_buyer_column_with_equal_hashes_is_excluded_from_catalog(store):
    rows = "".join(f"{item},{buyer}\n" for item in "AB" for buyer in (FIRST_ID, SECOND_ID))
    store.load_text("items", "sku,kunde\n" + rows)
    assert sorted(store.fetch_rows("items")) == [("A", None, None), ("B", None, None)]


def test_basket_files_with_equal_hashes_get_different_ids(store):
    store.load("clicks", [store.write_file(f"{item},PEN\n") for item in (FIRST_ID, SECOND_ID)], layout="baskets")
    assert len(set(store.fetch_column("clicks", "basket_id"))) == 2


def test_baskets_stored_in_format_2_are_not_loaded_twice(store):
    path = store.write_file(f"{FIRST_ID},PEN\n")
    store.load("clicks", path, layout="baskets")
    basket_id = f"left(md5(hash(['{FIRST_ID}', 'PEN'])::VARCHAR), 8) || '-1'"
    store.db.execute(f"UPDATE clicks SET user_id = {basket_id}, basket_id = {basket_id}")
    assert store.load("clicks", path, layout="baskets").loaded == 0
    store.load_text("clicks", f"{SECOND_ID},PEN\n", layout="baskets")
    assert len(set(store.fetch_column("clicks", "basket_id"))) == 2


@pytest.mark.parametrize("kind", ["clicks", "ratings"])
@pytest.mark.parametrize(("stored_item", "expected_count"), [("jam", 0), ("tea", 3)])
def test_matrix_reuses_format_2_prefix_only_if_stored_lines_match(store, kind, stored_item, expected_count):
    """The prefix is stored for the matrix itself, or for a colliding matrix whose second line had another item."""
    prefix = store.db.fetch_value("""
        SELECT left(md5(sum(hash(cells))::VARCHAR), 8)
        FROM (VALUES (['1', '0', '0']), (['0', '1', '0']), (['0', '0', '1'])) AS lines (cells)
    """)
    path = store.write_file("milk,jam,tea\n1,0,0\n0,1,0\n0,0,1\n")
    store.load(kind, path, layout="matrix")
    store.db.execute(f"UPDATE {kind} SET user_id = '{prefix}' || user_id[9:]")
    store.db.execute(f"UPDATE {kind} SET item_id = '{stored_item}' WHERE item_id = 'jam'")
    if kind == "clicks":
        store.db.execute("UPDATE clicks SET basket_id = user_id")
    assert store.load(kind, path, layout="matrix").loaded == expected_count


def test_new_product_gives_no_warning(store, monkeypatch):
    warnings = []
    monkeypatch.setattr(log, "warning", lambda *message: warnings.append(message))
    store.load_text("clicks", "user,item\n1,PEN\n")
    store.load("items", [store.write_file("id,title\nMUG,Mug\n"), store.write_file("id,title\nPEN,Pen\n")])
    store.load_text("items", "id,title\nINK,Ink\n")
    assert warnings == []
