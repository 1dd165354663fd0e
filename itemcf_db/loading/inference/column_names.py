"""The roles that a column can have, and the column names that propose each role."""

import re
import unicodedata
from collections.abc import Sequence

from itemcf_db.database.quoting import Sql

# For each kind of load, its roles and the column that stores each.
STORED_COLUMNS = {
    "ratings": {"user": Sql("user_id"), "item": Sql("item_id"), "rating": Sql("rating"), "time": Sql("rated_at")},
    "clicks": {
        "user": Sql("user_id"),
        "item": Sql("item_id"),
        "event": Sql("event"),
        "weight": Sql("weight"),
        "time": Sql("clicked_at"),
        "basket": Sql("basket_id"),
        "revenue": Sql("revenue"),
    },
    "impressions": {
        "user": Sql("user_id"),
        "item": Sql("item_id"),
        "time": Sql("shown_at"),
        "experiment": Sql("experiment"),
        "variant": Sql("variant"),
    },
    "items": {"item": Sql("item_id"), "title": Sql("title"), "category": Sql("categories")},
    "pairs": {"user": Sql("user_id"), "item": Sql("item_id")},
    "users": {"user": Sql("user_id")},
}
TIME_OF_DAY = "time of day"  # A role without a stored column: it is added to a time that is only a date.

_USER_NOUNS = "user customer visitor member reviewer client account reader listener shopper buyer player household"
_ITEM_NOUNS = "item product movie article clickarticle news book song track artist game video anime film business"
_BASKET_NOUNS = "basket order invoice receipt transaction bill cart session visit"


def _combine_with_id_suffixes(nouns: str) -> str:
    suffixes = ("id", "idx", "key", "code", "no", "number")
    return " ".join(noun + suffix for noun in nouns.split() for suffix in suffixes)


# An earlier name has the better rank: an id precedes a name, and a user precedes a session.
_NAMES_BY_ROLE = {
    "user": f"""{_combine_with_id_suffixes(_USER_NOUNS)} uid custid userpseudoid {_USER_NOUNS}
        username customername 用户id 用户 sessionid session""",
    "item": f"""{_combine_with_id_suffixes(_ITEM_NOUNS)} iid sku skuid stockcode asin isbn parentasin {_ITEM_NOUNS}
        商品id 物品id 商品""",
    "rating": "rating ratings userrating bookrating starrating stars score overall rate reviewscore 评分",
    "time": """ratedat clickedat timestamp clicktimestamp eventtimestamp eventtime datetime ts unixtime
        unixtimestamp unixreviewtime timestampms timestamputc epoch clicktime ratingtime ratingdate eventdate
        invoicedate orderdate ordertime orderedat purchasedate purchasetime purchasedat transactiondate tdat
        reviewdate reviewtime viewedat playedat watchedat occurredat createdat date time when 时间戳 时间""",
    "event": "event eventtype eventname action actiontype behavior behaviour behaviortype interactiontype",
    "weight": "weight quantity qty count playcount plays listencount clickcount clicks views units 数量",
    "basket": f"{_combine_with_id_suffixes(_BASKET_NOUNS)} invoice receipt basket session 订单号 订单id",
    "revenue": "",  # A name does not say whether a column is a unit price, a line total or an order total.
    "experiment": "experiment experimentname experimentid abtest",
    "variant": "variant variation experimentvariant arm treatment abgroup",
    "title": """title name itemname itemtitle productname producttitle movietitle moviename booktitle tracktitle
        trackname songtitle artistname headline description 标题 名称 商品名称""",
    "category": """categories category genres genre categoryname productcategory itemcategory categorycode
        categoryid tags 类别 分类""",
}
_EVENT_VERBS = (
    "pv view click cart basket buy purchase order transaction fav like play watch read share download wishlist"
)
EVENT_NAME_PATTERN = rf"(page|product|item|add.?to)?[ _-]?({_EVENT_VERBS.replace(' ', '|')})(s|e?d|.item)?"
SAVED_INDEX = "(index)"
_GENERATED_NAME = re.compile(r"(?:column_?|col|f|V|Unnamed: )?\d+")
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "at", "epoch", "day", "dt"}
_TIME_UNIT_WORDS = {"ms", "us", "ns", "s", "sec", "seconds", "millis", "unix", "utc", "local", "of"}
_OTHER_TIMES = re.compile(r"birth|dob|sign|regist|join|releas|publi|expir|since|ship|deliver|login")
_POSSIBLE_ATTRIBUTE_TIMES = re.compile(r"(first|last)(?!watch|play|view|listen|click|read|rat)|updat|modif")
_QUANTITY = re.compile(r"quantit|qty|units(sold|ordered|purchased|bought)")
_OTHER_QUANTITIES = re.compile(
    r"stock|inventory|avail|onhand|remain|reorder|backorder|return|refund|cancel|^m(in|ax)|m(in|ax)(imum)?$|limit"
    r"|per(unit|pack|box|case)|pack|price|discount|(unit|code|id|type)$"
)
# Ranks of names that are not in STANDARD_NAMES, whose ranks are their indices.
PARTIAL_MATCH = 10_000
WEAK_MATCH = 20_000
# A source with such a column is an event log, in which only `_ITEM_ATTRIBUTE_NAME` columns describe the item.
_EVENT_LOG_NAME = re.compile(
    rf"({'|'.join(_USER_NOUNS.split())}|cust|session|order|invoice|transaction|receipt|basket|billing|shipping)"
    r"(pseudo)?(id|idx|key|no|nr|num|number|ref|(first|last|full)?name|email|phone|address|date)"
    r"|uid|user|customer(code)?|client|buyer|visitor|reviewer|session|invoice|email(address)?|用户(id)?"
)
_ITEM_ATTRIBUTE_NAME = re.compile(
    rf"({'|'.join(_ITEM_NOUNS.split())})?(sub|unit|list|retail)?(brand|price|colou?r|size|material|family"
    r"|department|category|genres?|manufacturer|author|artist|album|publisher|description|sku|isbn|ean|upc|image)"
    r"(id|name|code|url)?"
    r"|(product|item)(name|type|group|line|url)"
)


def is_required_role(kind: str, role: str) -> bool:
    return role in ("user", "item", "rating") or (kind, role) == ("impressions", "time")


def split_words(name: str) -> list[str]:
    """Return `["user", "id"]` for each of `userID`, `User ID` and the typed `user_id:token`."""
    name = re.sub(r":(token|float|int|str|string)(_seq)?$", "", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def normalize_name(name: str) -> str:
    return "".join(split_words(name))


def clear_generated_names(columns: Sequence[str]) -> Sequence[str]:
    """Replace the numbered names that pandas, Polars, R and DuckDB generate for unnamed columns with ""."""
    has_saved_index = len(columns) > 2 and columns[0] in ("", "Unnamed: 0", "index")
    if has_saved_index and all(map(_GENERATED_NAME.fullmatch, columns[1:])):
        return [SAVED_INDEX, *[""] * (len(columns) - 1)] if columns[1] in ("0", "V1") else columns
    return [""] * len(columns) if all(map(_GENERATED_NAME.fullmatch, columns)) else columns


def _list_spellings(name: str) -> list[str]:
    """The normalized name. A dotted path also matches by its last two keys: `order.items.id` is `itemid`."""
    *parents, key = name.split(".")
    return [
        normalize_name(name),
        *(normalize_name(parent).removesuffix("s") + normalize_name(key) for parent in parents[-1:]),
    ]


def matches_option(name: str, option_value: str) -> bool:
    """Whether the value of a column option is this name, or the last key of this dotted path."""
    requested_name = normalize_name(option_value)
    last_key = name.rpartition(".")[2]
    return bool(requested_name) and requested_name in (normalize_name(name), normalize_name(last_key))


def rank_name(kind: str, role: str, name: str) -> int | None:
    """How well a column name fits a role, where lower is better. None if the name does not propose the role."""
    standard_ranks = _STANDARD_RANKS[kind][role]
    *parents, key = name.split(".")
    if ranks := [standard_ranks[spelling] for spelling in _list_spellings(name) if spelling in standard_ranks]:
        return min(ranks)
    if parents and normalize_name(key) in standard_ranks and normalize_name(key) != "id":
        parent = normalize_name(parents[-1])
        # `product.weight` describes an entity, not the event.
        is_entity = parent in f"{_USER_NOUNS} {_ITEM_NOUNS}".split()
        is_item = parent.removesuffix("s") in _ITEM_NOUNS.split()
        describes_role = is_item if role in ("title", "category") else not is_entity
        if role in ("user", "item") or describes_role:
            return PARTIAL_MATCH + standard_ranks[normalize_name(key)]
        if role == "time":
            return None
    return _rank_partial_name(kind, role, name)


def _rank_partial_name(kind: str, role: str, name: str) -> int | None:
    parts = split_words(name)
    last_word = "".join(parts[-1:])
    rank = WEAK_MATCH - 1
    match role:
        case "time" if not _OTHER_TIMES.search(normalize_name(name)):
            return WEAK_MATCH if _POSSIBLE_ATTRIBUTE_TIMES.search(normalize_name(name)) else rank
        case "rating" if last_word == "rating" and parts[0] not in ("avg", "average", "mean"):
            return rank
        case "weight" if _QUANTITY.search(normalize_name(name)) and not _OTHER_QUANTITIES.search(normalize_name(name)):
            return WEAK_MATCH if re.search("ship|invoic|deliver|fulfil|total", normalize_name(name)) else rank
        case "user" | "item" if len(parts) > 2 and "".join(parts[-2:]) in _NAMES_BY_ROLE[role].split():
            return rank
        case "item" if last_word in ("sku", "aid"):
            return rank
        case "item" if kind == "items" and last_word in ("id", "code", "key", "ref", "ean", "upc", "gtin", "slug"):
            return WEAK_MATCH
    return None


def has_time_word(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(split_words(name))


def get_time_subject(name: str) -> list[str]:
    """Return the words that are not about time: `order` for `order_date`, and none for `time_ms`."""
    return [word for word in split_words(name) if word not in _TIME_WORDS | _TIME_UNIT_WORDS]


def may_name_order_line(name: str) -> bool:
    """Whether the name may denote an order line, which shop systems call an item."""
    return bool(re.search("item(id|idx|key|no|number)?$", _list_spellings(name)[-1]))


def is_item_group(name: str) -> bool:
    """Whether the name, beside another item column, is that of a group of items."""
    return normalize_name(name).startswith(("parent", "artist", "business"))


def may_name_other_entity(name: str) -> bool:
    """Whether the column may refer to something other than the row's item, as `artist_id` does."""
    return is_item_group(name) or normalize_name(name) not in _STANDARD_RANKS["items"]["item"]


def is_session(name: str) -> bool:
    return "session" in normalize_name(name)


def is_id_against_code(id_name: str, code_name: str) -> bool:
    """Whether the names are an id and a code of different nouns, such as `article_id` and `product_code`."""
    nouns = "|".join(_ITEM_NOUNS.split())
    id_match = re.fullmatch(f"({nouns})id", normalize_name(id_name))
    return bool(id_match and re.fullmatch(f"({nouns})(code|no|number)", normalize_name(code_name)))


def is_event_log(columns: Sequence[str]) -> bool:
    """Whether any name, or its last two words, denotes a user or an order."""
    return any(_EVENT_LOG_NAME.fullmatch("".join(split_words(name)[start:])) for name in columns for start in (0, -2))


def is_item_attribute_name(name: str) -> bool:
    return bool(_ITEM_ATTRIBUTE_NAME.fullmatch(normalize_name(name)))


def _list_standard_names(kind: str, role: str) -> list[str]:
    names = _NAMES_BY_ROLE[role].split()
    if (kind, role) == ("items", "item"):
        return ["itemid", "id", *names]  # In a catalog, `id` is the item id, and `artist_id` an attribute.
    if (kind, role) == ("impressions", "time"):
        return ["shownat", "impressiontime", *(name for name in names if name != "clickedat")]
    if kind == "users":
        return [*names, "id", "ids", "users", "userids", "customers"]
    return [*names, *_ITEM_NOUNS.split()] if role == "title" else names


STANDARD_NAMES = {
    kind: {role: _list_standard_names(kind, role) for role in roles} for kind, roles in STORED_COLUMNS.items()
}
_STANDARD_RANKS = {
    kind: {role: {name: rank for rank, name in enumerate(dict.fromkeys(names))} for role, names in roles.items()}
    for kind, roles in STANDARD_NAMES.items()
}
