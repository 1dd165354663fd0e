"""Runs the SQL of a request's list rules once, and keeps the result as the arrays that the list kernel reads."""

import numpy as np

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.engine.csr import Array, build_csr
from itemcf_db.options.rules import ItemRules
from itemcf_db.ranking.kernels.structures import NO_ITEMS, Backfill, ItemGroups, PopularItems, RuleArrays
from itemcf_db.ranking.validation import format_allowed_items, get_popularity_scale


def fetch_rule_arrays(db: Database, model: Model, rules: ItemRules, item_indices: Array) -> RuleArrays:
    """Evaluate `rules` for every item. `item_indices` maps an item_key to the kernel's item index."""
    item_count = len(item_indices)
    columns = db.fetch_arrays(t"""
        SELECT item_key, boost_factor, coalesce(COLUMNS('.*_(score|position)$'), 0) AS "\\0"
        FROM {format_allowed_items(model, rules):sql}
    """)
    allowed_items = item_indices[columns["item_key"]]
    orders = (
        _sort_popular_items(allowed_items, columns[f"{prefix}_score"], columns[f"{prefix}_position"])
        for prefix in ("hot", "session", "cold")
    )
    is_allowed = np.zeros(item_count, np.uint8)
    is_allowed[allowed_items] = 1
    boosts = np.ones(item_count if rules.boost else 0)
    if rules.boost:
        boosts[allowed_items] = columns["boost_factor"]

    has_group_rules = bool(rules.max_per or rules.category_penalty)
    members = groups = caps = NO_ITEMS
    if has_group_rules:
        member_keys, groups, caps = db.fetch_arrays(t"""
            SELECT item_key, group_key, coalesce(cap, 0)
            FROM {model.schema}.item_groups({rules.max_per}, {rules.category_penalty})
        """).values()
        members = item_indices[member_keys]
    is_capped = caps > 0
    return RuleArrays(
        is_allowed=is_allowed,
        boosts=boosts,
        backfill=Backfill(*orders),
        popularity_scale=float(get_popularity_scale(rules)),
        capped_groups=_build_item_groups(item_count, members[is_capped], groups[is_capped], caps[is_capped]),
        penalized_groups=_build_item_groups(item_count, members[~is_capped], groups[~is_capped], caps[~is_capped]),
        category_penalty=float(rules.category_penalty),
        has_group_rules=has_group_rules,
        group_count=int(groups.max(initial=0)) + 1,
    )


def build_empty_groups(item_count: int) -> ItemGroups:
    return _build_item_groups(item_count, NO_ITEMS, NO_ITEMS, NO_ITEMS)


def _build_item_groups(item_count: int, items: Array, groups: Array, caps: Array) -> ItemGroups:
    """Sort the memberships, which have one element in each of `items`, `groups` and `caps`, by item."""
    memberships = build_csr(items, item_count, items, np.array([groups, caps], np.int32), thread_count=1)
    return ItemGroups(memberships.indptr, memberships.indices, *memberships.data)


def _sort_popular_items(items: Array, scores: Array, ranks: Array) -> PopularItems:
    """Sort by `ranks`, which count from 1 without gaps. An item with rank 0 is not in the backfill."""
    ranked_positions = np.flatnonzero(ranks)
    order = np.empty(len(ranked_positions), np.intp)
    order[ranks[ranked_positions] - 1] = ranked_positions
    return PopularItems(items[order], scores[order].astype(np.float32))
