"""The row types of recommendation lists and neighbor lists, which both backends return."""

from itertools import chain
from typing import NamedTuple

from itemcf_db.database.quoting import Sql

LIST_COLUMNS = ("rank", "item_id", "title", "score", "origin")

# An origin code is an index into ORIGINS. The kernel's own codes differ: 2 or more for a repeat, and -1 for a new item.
ORIGINS = ("cf", "hot", "repeat", "new")
REPEAT_ORIGIN = ORIGINS.index("repeat")
NEW_ORIGIN = ORIGINS.index("new")


class Recommendation(NamedTuple):
    """One item of a list.

    `item_id` is an integer if it and all item ids in the events are integers. `why` is None unless it was requested.
    """

    item_id: int | str
    score: float
    rank: int
    title: str | None
    origin: str
    why: str | None = None


class Neighbor(NamedTuple):
    """A similar item, or a similar user. The `title` of a user is None."""

    id: int | str
    similarity: float
    rank: int
    title: str | None
    support: int


def parse_integer_id(item_id: str) -> int | str:
    """Return `item_id` as an integer if it is the canonical text of a BIGINT, and otherwise unchanged.

    An item without events may have a text id even when all ids in the events are integers.
    """
    try:
        number = int(item_id)
    except ValueError:
        return item_id
    return number if str(number) == item_id and -(2**63) <= number < 2**63 else item_id


def select_columns(
    rows: list[Recommendation] | list[Neighbor], column_names: tuple[str, ...]
) -> dict[str, tuple[object, ...]]:
    """Transpose `rows`, and return the columns `column_names`. The id is the first field of both row types."""
    fields = Neighbor._fields if "similarity" in column_names else Recommendation._fields
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    return {name: columns[0 if name.endswith("_id") else fields.index(name)] for name in column_names}


def get_list_columns(why: bool) -> tuple[str, ...]:
    return (*LIST_COLUMNS, "why") if why else LIST_COLUMNS


def select_page_columns(lists: list[list[Recommendation]], why: bool) -> dict[str, tuple[object, ...]]:
    """Concatenate `lists`, and return their columns after `row`, which numbers the lists from 1."""
    row_numbers = tuple(row_number for row_number, entries in enumerate(lists, 1) for _ in entries)
    return {"row": row_numbers} | select_columns([*chain.from_iterable(lists)], get_list_columns(why))


def get_neighbor_columns(for_users: bool) -> tuple[str, ...]:
    if for_users:
        return ("rank", "user_id", "similarity", "support")
    return ("rank", "item_id", "title", "similarity", "support")


class OutputQuery(NamedTuple):
    sql: Sql
    integer_columns: list[str]  # The id columns that hold only integers.
