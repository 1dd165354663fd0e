"""The list rules: options that filter and re-rank a list without changing the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from itemcf_db.options.base import OptionGroup, option, parse_option
from itemcf_db.options.parsers import (
    Id,
    ensure_list,
    make_assignments_parser,
    make_int_parser,
    make_number_parser,
    parse_ids,
    parse_text,
)

MAX_N = 10_000
MAX_BOOST = 1e6
MAX_POPULARITY_SCALE = 100
# The rules that hold SQL. A web request cannot set them.
SQL_RULES = ("where", "boost")
# The parameters of the public SQL macros whose names differ from the option's.
MACRO_PARAMETERS = frozendict(where="item_filter", exclude="exclude_items", offset="skip")
MATCH_OPERATOR = "[<>!]?=|[<>]"
MATCH_SYNTAX = "expected COLUMN=VALUE, or one of !=, <, <=, > and >= instead of ="


def split_match_key(key: str) -> tuple[str, str]:
    """The column and the operator of a key of `match`, such as "price<". The default operator is =."""
    operator = re.search(rf"({MATCH_OPERATOR})\Z", key)
    return (key[: operator.start()].rstrip(), operator[0]) if operator else (key, "=")


def parse_matches(value: Mapping[str, Id | Sequence[Id]] | str | Sequence[str]) -> dict[str, str]:
    """COLUMN=VALUE"""
    if isinstance(value, Mapping):
        conditions = list(value.items())
    else:
        conditions = [_split_match_condition(str(condition)) for condition in ensure_list(value)]
    values_by_key: dict[str, list[str]] = {}
    for key, values in conditions:
        if values == "" or not ensure_list(values):
            raise ValueError(MATCH_SYNTAX)
        column, operator = split_match_key(parse_text(key).strip())
        values_by_key.setdefault(parse_text(column).lower() + operator, []).extend(parse_ids(values))
    return {key: "|".join(dict.fromkeys(values)) for key, values in values_by_key.items()}


def _split_match_condition(condition: str) -> tuple[str, str]:
    """Split after the first operator, so that the value may contain any character."""
    operator = re.search(MATCH_OPERATOR, condition)
    if not operator:
        raise ValueError(MATCH_SYNTAX)
    return condition[: operator.end()], condition[operator.end() :]


def parse_boosts(value: Mapping[str, float] | Sequence[tuple[str, float]]) -> dict[str, float]:
    """SQL FACTOR"""
    parse_factor = make_number_parser(1 / MAX_BOOST, MAX_BOOST)
    factors: dict[str, float] = {}
    for pair in value.items() if isinstance(value, Mapping) else ensure_list(value):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError('give each condition with its factor, such as {"in_stock": 1.5}')
        condition = parse_text(pair[0])
        if condition in factors:
            raise ValueError("give each condition once")
        factors[condition] = parse_factor(pair[1])
    return factors


def parse_list_length(value: object) -> int:
    return int(parse_option("n", make_int_parser(1, MAX_N), value))


@dataclass(frozen=True, kw_only=True)
class ItemRules(OptionGroup):
    """The rules that apply to any list of items, including similar items."""

    where: str | None = option(
        None, parse_text, 'List only items that pass this SQL condition on `items`, such as "in_stock".', metavar="SQL"
    )
    boost: dict[str, float] = option(
        {},
        parse_boosts,
        "Rank the items that pass this SQL condition as if they were FACTOR times as likely.",
        repeatable=True,
        takes_pair=True,
    )
    exclude: tuple[str, ...] = option((), parse_ids, "Never list this item.", repeatable=True)
    match: dict[str, str] = option(
        {},
        parse_matches,
        "List only items whose column matches, such as brand=Acme, brand!=Acme or price<5. A|B matches either value.",
        separator="",  # Each key ends with its operator.
        repeatable=True,
    )
    max_per: dict[str, int] = option(
        {},
        make_assignments_parser(make_int_parser(1)),
        "List at most N items for each value of an item column, such as categories=2.",
        repeatable=True,
    )
    category_penalty: float = option(
        0.0,
        make_number_parser(0, 1),
        "The fraction of its score that an item loses for each higher-ranked item in its category.",
    )
    new: int = option(
        0, make_int_parser(0, MAX_N), "Reserve up to this many positions, at the end, for items with few or no events."
    )
    offset: int = option(0, make_int_parser(0, MAX_N), "Skip this many items at the top, to get the next page.")

    @property
    def has_sql(self) -> bool:
        """Whether a rule holds the user's own SQL, which may read any table or the current time."""
        return bool(self.where or self.boost)

    def get_macro_arguments(self) -> dict[str, object]:
        """The rules that differ from their defaults, under the parameter names of the public SQL macros."""
        defaults = asdict(type(self)())
        return {
            MACRO_PARAMETERS.get(name, name): value for name, value in asdict(self).items() if value != defaults[name]
        }


@dataclass(frozen=True, kw_only=True)
class ListRules(ItemRules):
    """The rules for a user's list."""

    repeats: int = option(
        0, make_int_parser(0, MAX_N), "Allow up to this many items that the user has had and tends to choose again."
    )
    popularity_scale: float = option(
        1.0,
        make_number_parser(0, MAX_POPULARITY_SCALE),
        "Multiply the part of the score that all users share, such as the trend. 0 leaves personal evidence alone.",
    )
