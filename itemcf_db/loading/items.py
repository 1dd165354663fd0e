"""Stores items: one row for each, which a later source updates in the columns that it has."""

import re

from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_names import STORED_COLUMNS
from itemcf_db.loading.inference.value_parsers import is_numeric_type
from itemcf_db.loading.item_attributes import Attribute, list_attributes
from itemcf_db.loading.report import WriteResult
from itemcf_db.loading.row_status import RowScan
from itemcf_db.loading.source import SqlFragment
from itemcf_db.progress import log


def store_items(context: LoadContext, scans: list[RowScan]) -> list[WriteResult]:
    """Upsert the items, and return one result for each of `scans`. An unchanged item counts as a duplicate."""
    attributes_by_scan = [list_attributes(scan.mapping) for scan in scans]
    all_attributes = [attribute for attributes in attributes_by_scan for attribute in attributes]
    column_types = _extend_items_table(context, all_attributes)
    _note_attributes(context, all_attributes, column_types)
    results = []
    for scan, attributes in zip(scans, attributes_by_scan, strict=True):
        stored_attributes = [attribute for attribute in attributes if attribute.name.lower() in column_types]
        results.append(_upsert_items(context.db, scan, stored_attributes, column_types))
    warn_if_items_match_no_event(context.db)
    return results


def warn_if_items_match_no_event(db: Database) -> None:
    """Check the whole catalog, since one source may list only new products."""
    events = t"(SELECT item_id FROM main.ratings UNION ALL SELECT item_id FROM main.clicks) AS events"
    [(catalog_id, event_id)] = db.fetch_rows(
        t"SELECT (SELECT item_id FROM main.items LIMIT 1), (FROM {events} LIMIT 1)"
    )
    if catalog_id and event_id and not db.has_rows(t"FROM {events} SEMI JOIN main.items USING (item_id)"):
        log.warning(
            "The items match no event: the catalog has ids such as %r, and the events such as %r. Check --item-col.",
            catalog_id,
            event_id,
        )


def _extend_items_table(context: LoadContext, attributes: list[Attribute]) -> dict[str, str]:
    """Add and widen columns to hold `attributes`. Return the type of every column, by lowercase name."""
    db = context.db
    old_types = {name.lower(): sql_type for name, sql_type, *_ in db.fetch_rows("DESCRIBE main.items")}
    new_types = dict(old_types)
    names: dict[str, str] = {}
    for attribute in attributes:
        key = attribute.name.lower()
        if attribute.sql_type is None or key in STORED_COLUMNS["items"].values():
            continue
        # With `replace`, the old values are gone, so a text column can become numeric again.
        if context.options.replace and key not in names and new_types.get(key) == "VARCHAR":
            new_types[key] = attribute.sql_type
        else:
            new_types[key] = _find_common_type(db, new_types.get(key), attribute.sql_type)
        names.setdefault(key, attribute.name)
    for key, name in names.items():
        if key not in old_types:
            db.execute(t"ALTER TABLE main.items ADD COLUMN {name:id} {new_types[key]:sql}")
        elif new_types[key] != old_types[key]:
            conversion = t" USING NULL" if context.options.replace else t""
            db.execute(t"ALTER TABLE main.items ALTER COLUMN {name:id} TYPE {new_types[key]:sql}{conversion}")
    return new_types


def _find_common_type(db: Database, old_type: str | None, new_type: str) -> str:
    if old_type is None:
        return new_type
    if old_type == new_type or (old_type.startswith("DECIMAL") and is_numeric_type(new_type)):
        return old_type
    are_numbers = all(is_numeric_type(sql_type) or sql_type == "BOOLEAN" for sql_type in (old_type, new_type))
    are_times = all(re.fullmatch("DATE|TIMESTAMP[A-Z_ ]*", sql_type) for sql_type in (old_type, new_type))
    if are_numbers or are_times:
        return str(db.fetch_value(t"SELECT typeof(coalesce(NULL::{old_type:sql}, NULL::{new_type:sql}))"))
    return "VARCHAR"


def _note_attributes(context: LoadContext, attributes: list[Attribute], column_types: dict[str, str]) -> None:
    names = dict.fromkeys(attribute.name for attribute in attributes if attribute.name != "categories")
    descriptions = [f"{name} ({column_types[name.lower()]})" for name in names if name.lower() in column_types]
    if descriptions:
        context.notes.append(f"Also kept in items: {', '.join(descriptions)}.")


def _upsert_items(
    db: Database, scan: RowScan, attributes: list[Attribute], column_types: dict[str, str]
) -> WriteResult:
    # An item with several rows gets its most frequent title and categories, and the last value of each attribute.
    aggregates: dict[str, SqlFragment] = {
        column: t"mode({column} ORDER BY rowid DESC)"
        for role, column in STORED_COLUMNS["items"].items()
        if role != "item" and role in scan.mapping.roles
    }
    attribute_columns = []
    for index, attribute in enumerate(attributes):
        sql_type = column_types[attribute.name.lower()]
        value = attribute.text_value if sql_type == "VARCHAR" else attribute.typed_value
        alias = f"attribute_{index}"
        attribute_columns.append(t"({value})::{sql_type:sql} AS {alias:id}")
        aggregates[attribute.name] = t"arg_max({alias:id}, rowid)"
    incoming_table = db.create_temp_table("incoming", scan.select_rows(*attribute_columns))
    valid_count = db.fetch_value(t"SELECT count(*) FROM {incoming_table}")
    loaded_count = db.fetch_value(_build_upsert(incoming_table, aggregates))
    db.drop_temp_tables(incoming_table)
    return WriteResult(valid_count, loaded_count)


def _build_upsert(incoming_table: Sql, aggregates: dict[str, SqlFragment]) -> SqlFragment:
    """Return a statement that writes the new and the changed items. `aggregates` has each column's value, by name."""
    names = ["item_id", *aggregates]
    merged_values = [t"item_id", *(t"{value} AS {name:id}" for name, value in aggregates.items())]
    differences = [t"incoming.{name:id} IS DISTINCT FROM stored.{name:id}" for name in aggregates]
    assignments = join_sql(", ", (t"{name:id} = excluded.{name:id}" for name in aggregates))
    conflict_action = t"UPDATE SET {assignments}" if aggregates else t"NOTHING"
    return t"""
        INSERT INTO main.items ({join_sql(", ", (t"{name:id}" for name in names))})
        WITH incoming AS (
            SELECT {join_sql(", ", merged_values)}, min(rowid) AS rowid FROM {incoming_table} GROUP BY item_id
        )
        SELECT {join_sql(", ", (t"incoming.{name:id}" for name in names))}
        FROM incoming LEFT JOIN main.items AS stored ON incoming.item_id = stored.item_id
        WHERE {join_sql(" OR ", ["stored.item_id IS NULL", *differences])} ORDER BY incoming.rowid
        ON CONFLICT (item_id) DO {conflict_action}
    """
