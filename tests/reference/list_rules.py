"""The list rules as one greedy selection over all candidates."""

from collections import Counter
from math import prod

from tests.reference.oracle import to_float32

# The SQL of --where, and the same test in Python. An item that `items` lacks has no columns.
CONDITIONS = {
    None: lambda columns: True,
    "price > 2": lambda columns: columns.get("price", 0) > 2,
    "brand IS DISTINCT FROM 'a'": lambda columns: columns.get("brand") != "a",
}


def get_groups(columns, name):
    return {(name, part) for part in (columns.get(name) or "").split("|") if part}


def apply_penalty(candidates, catalog, penalty):
    """Each earlier candidate in an item's most crowded category takes the share `penalty` off its strength."""
    earlier_counts, keys = Counter(), {}
    for item, score, _ in candidates:
        categories = get_groups(catalog.get(item, {}), "categories")
        strength = (score if score > 0 else -1 / score) * (1 - penalty) ** max(
            (earlier_counts[g] for g in categories), default=0
        )
        keys[item] = score < 0, -strength
        earlier_counts.update(categories)
    return sorted(candidates, key=lambda row: keys[row[0]])


def get_boost_factor(columns, boost):
    return prod(factor for condition, factor in boost.items() if CONDITIONS[condition](columns))


def apply_boost(candidates, catalog, boost, tie):
    """Boost a plain model. `tie` orders equal scores, except those of repeats and neighbors, which keep their order."""
    boosted_rows = []
    for item, score, origin in candidates:
        factor = get_boost_factor(catalog.get(item, {}), boost)
        boosted_rows.append((item, to_float32(score * factor if score > 0 else score / factor), origin))
    return sorted(boosted_rows, key=lambda row: (-row[1], tie(row[0]) if row[2] in ("cf", "hot") else ()))


def select_greedily(
    candidates,
    repeat_candidates,
    catalog,
    n,
    where=None,
    exclude=(),
    max_per=None,
    category_penalty=0,
    repeats=0,
    boost=None,
    tie=None,
):
    """`candidates` and `repeat_candidates` are rows of (item, score, origin), best first."""

    def rank_allowed(rows):
        allowed = [row for row in rows if row[0] not in exclude and CONDITIONS[where](catalog.get(row[0], {}))]
        return apply_penalty(apply_boost(allowed, catalog, boost, tie) if boost else allowed, catalog, category_penalty)

    selected, group_counts = [], Counter()
    for row in rank_allowed(repeat_candidates) + rank_allowed(candidates):
        caps = {
            group: cap for name, cap in (max_per or {}).items() for group in get_groups(catalog.get(row[0], {}), name)
        }
        caps |= {"repeats": repeats} if row[2] == "repeat" else {}
        if all(group_counts[group] < cap for group, cap in caps.items()):
            selected.append(row)
            group_counts.update(caps.keys())
    return selected[:n]
