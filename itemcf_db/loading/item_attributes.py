"""Selects the attributes of a catalog: the columns without a role that are stored in `items`."""

import re
from typing import NamedTuple

from itemcf_db.database.quoting import join_sql
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.inference.column_names import STORED_COLUMNS, is_event_log, is_item_attribute_name
from itemcf_db.loading.inference.column_types import infer_column_type
from itemcf_db.loading.inference.text_lists import convert_attribute_text
from itemcf_db.loading.source import SqlFragment, get_raw_column

_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+\.(?!png|jpe?g|webp)[a-z]+")

# MovieLens 100K's u.item has no header. It has an id, a title, these columns, and then one flag for each genre.
_MOVIELENS_COLUMNS = frozendict({2: "release_date", 3: "video_release_date", 4: "imdb_url"})
_MOVIELENS_GENRES = """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy
    Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"""
_FIRST_GENRE_INDEX = 5
_MOVIELENS_COLUMN_COUNT = 24


class Attribute(NamedTuple):
    name: str
    sql_type: str | None  # None if the column is empty.
    typed_value: SqlFragment
    text_value: SqlFragment


def list_attributes(mapping: ColumnMapping) -> list[Attribute]:
    context = mapping.context
    source = mapping.source
    attributes = []
    names = {index: source.get_label(index) for index in mapping.unused_indices}
    if _is_movielens_catalog(mapping):
        names = dict(_MOVIELENS_COLUMNS)
        if context.options.category_col is None:
            attributes.append(_build_movielens_genres())
    elif any(source.columns):
        # Among named columns, an unnamed one is the index that pandas saved.
        names = {index: name for index, name in names.items() if source.columns[index]}
    if private_names := [names.pop(index) for index in _find_private_columns(mapping, names)]:
        context.notes.append(f"Left out, since they may be about a person or an order: {', '.join(private_names)}.")
    reserved_names = {"rowid"}
    for role, column in STORED_COLUMNS["items"].items():
        if role in mapping.roles or context.options.get_column(role) == "none":
            reserved_names.add(column)
    for index, name in names.items():
        while name.lower() in reserved_names:
            name += "_2"
        reserved_names.add(name.lower())
        typed_column = infer_column_type(context, source, index)
        text_value = convert_attribute_text(context, source, index)
        attributes.append(Attribute(name, typed_column.sql_type, typed_column.value, text_value))
    return attributes


def _is_movielens_catalog(mapping: ColumnMapping) -> bool:
    source = mapping.source
    if any(source.columns) or source.types is not None:
        return False
    flags = {cell for row in source.preview_rows for cell in row[_FIRST_GENRE_INDEX:_MOVIELENS_COLUMN_COUNT]}
    return flags <= {"0", "1"} and mapping.unused_indices == list(range(2, _MOVIELENS_COLUMN_COUNT))


def _build_movielens_genres() -> Attribute:
    flagged_genres = (
        t"if({get_raw_column(index)} = '1', {genre}, NULL)"
        for index, genre in enumerate(_MOVIELENS_GENRES.split(), _FIRST_GENRE_INDEX)
    )
    genres = t"nullif(concat_ws('|', {join_sql(', ', flagged_genres)}), '')"
    return Attribute("categories", "VARCHAR", genres, genres)


def _find_private_columns(mapping: ColumnMapping, names: dict[int, str]) -> list[int]:
    """Return the indices in `names` of the columns that may describe a person or an order.

    In an event log, that is every column without the name of an item attribute. A source is an event log if it has
    a user or order column, or if the rows of one item differ.
    """
    source = mapping.source
    candidates = [index for index, name in names.items() if not is_item_attribute_name(name)]
    if not candidates:
        return []
    is_headerless_log = not any(source.columns) and mapping.roles["item"] > 0
    if is_event_log(source.columns) or is_headerless_log or _has_variation_within_items(mapping, candidates):
        return candidates
    return [index for index in candidates if any(map(_EMAIL_ADDRESS.fullmatch, source.list_preview_values(index)))]


def _has_variation_within_items(mapping: ColumnMapping, indices: list[int]) -> bool:
    """Return whether any of the columns has several values for over a tenth of the items, and for more than one."""
    variation_flags = (
        t"min({column}) IS DISTINCT FROM max({column}) OR count({column}) NOT IN (0, count(*))"
        for column in map(get_raw_column, indices)
    )
    item_column = get_raw_column(mapping.roles["item"])
    [column_flags] = mapping.context.db.fetch_rows(t"""
        SELECT count_if(COLUMNS(*)) > greatest(1, count(*) / 10)
        FROM (SELECT {join_sql(", ", variation_flags)} FROM {mapping.source.relation} GROUP BY {item_column})
    """)
    return any(column_flags)
