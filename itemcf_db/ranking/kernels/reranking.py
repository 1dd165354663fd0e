"""Greedy selection of candidates under the group caps and the repeat quota, and the counts of the category penalty.

`group_counts` holds the number of selected items in each capped group. The counts of the penalized groups are used
only within one function, and are zero otherwise.
"""

from typing import Any

from numpy import uint8, uint32, uint64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit_helper
from itemcf_db.ranking.kernels.structures import (
    EXCLUDED,
    ORIGIN_PRERANKED,
    ORIGIN_REPEAT,
    PRUNED,
    SEEN,
    SELECTED,
    Candidates,
    ItemGroups,
    RankedLists,
)


@jit_helper
def is_under_caps(item: Any, capped_groups: ItemGroups, group_counts: Array) -> bool:
    """Return whether every capped group of `item` has room for another item."""
    has_room = True
    for membership in range(uint64(capped_groups.indptr[item]), uint64(capped_groups.indptr[item + 1])):
        has_room &= group_counts[uint64(capped_groups.groups[membership])] < capped_groups.caps[membership]
    return has_room


@jit_helper
def try_add_to_groups(item: Any, capped_groups: ItemGroups, group_counts: Array) -> bool:
    """Count `item` in its capped groups and return True, unless that would exceed a cap."""
    if not is_under_caps(item, capped_groups, group_counts):
        return False
    for membership in range(capped_groups.indptr[item], capped_groups.indptr[item + 1]):
        group_counts[capped_groups.groups[membership]] += 1
    return True


@jit_helper
def clear_group_counts(item: Any, item_groups: ItemGroups, group_counts: Array) -> None:
    for membership in range(item_groups.indptr[item], item_groups.indptr[item + 1]):
        group_counts[item_groups.groups[membership]] = 0


@jit_helper
def select_candidates(
    candidates: Candidates,
    order_size: int,
    output: RankedLists,
    output_size: int,
    output_end: int,
    repeat_quota: int,
    capped_groups: ItemGroups,
    group_counts: Array,
    flags: Array,
) -> tuple[int, int]:
    """Append to `output`, up to `output_end`, each candidate of `order[:order_size]` that the caps and quota allow.

    Returns the new `output_size` and the remaining `repeat_quota`.
    """
    for order_index in range(order_size):
        if output_size == output_end:
            break
        position = candidates.order[order_index]
        item = candidates.items[position]
        needs_quota = candidates.origins[position] >= ORIGIN_REPEAT
        if (repeat_quota > 0 or not needs_quota) and try_add_to_groups(item, capped_groups, group_counts):
            repeat_quota -= needs_quota
            flags[item] |= SELECTED
            output.items[output_size] = item
            output.scores[output_size] = candidates.scores[position]
            output.origins[output_size] = candidates.origins[position]
            output_size += 1
    return output_size, repeat_quota


@jit_helper
def filter_selectable(
    candidates: Candidates, candidate_count: int, capped_groups: ItemGroups, group_counts: Array, flags: Array
) -> int:
    """Fill `candidates.order` with the unselected candidates that are still under the caps, and return its size."""
    order_size = 0
    for position in range(candidate_count):
        item = candidates.items[position]
        candidates.order[order_size] = position
        order_size += not flags[item] & SELECTED and is_under_caps(item, capped_groups, group_counts)
    return order_size


@jit_helper
def count_earlier_in_groups(
    candidates: Candidates,
    candidate_count: int,
    penalized_groups: ItemGroups,
    group_counts: Array,
    earlier_counts: Array,
) -> None:
    """For each candidate, count the earlier candidates in each of its groups, and store the maximum.

    The preranked candidates and the others are separate segments, which do not count against each other.
    """
    origins = candidates.origins
    segment_start = 0
    for position in range(candidate_count):
        item = candidates.items[position]
        earlier_counts[position] = 0
        for membership in range(penalized_groups.indptr[item], penalized_groups.indptr[item + 1]):
            group = penalized_groups.groups[membership]
            earlier_counts[position] = max(earlier_counts[position], group_counts[group])
            group_counts[group] += 1
        if position + 1 == candidate_count or origins[position] >= ORIGIN_PRERANKED > origins[position + 1]:
            for segment_position in range(segment_start, position + 1):
                clear_group_counts(candidates.items[segment_position], penalized_groups, group_counts)
            segment_start = position + 1


@jit_helper
def prune_capped_items(
    is_allowed: Array, capped_groups: ItemGroups, penalized_groups: ItemGroups, group_counts: Array, flags: Array
) -> None:
    """Flag as PRUNED the items that can no longer be selected, and whose removal changes no other item's penalty.

    The loops run over memberships instead of items, so that they have no branch to mispredict.
    """
    for item in range(len(flags)):
        is_unlistable = (is_allowed[item] == 0) | (flags[item] & (SEEN | EXCLUDED | SELECTED) != 0)
        flags[item] |= PRUNED * uint8(is_unlistable)
    for membership in range(len(capped_groups.items)):
        is_group_full = group_counts[uint32(capped_groups.groups[membership])] >= capped_groups.caps[membership]
        flags[uint32(capped_groups.items[membership])] |= PRUNED * uint8(is_group_full)

    # Set the count of each penalized group with an unpruned member to 1, and restore all members of those groups.
    items = penalized_groups.items
    groups = penalized_groups.groups
    for membership in range(len(groups)):
        group_counts[uint32(groups[membership])] |= not flags[uint32(items[membership])] & PRUNED
    for membership in range(len(groups)):
        flags[uint32(items[membership])] &= ~uint8(PRUNED * group_counts[uint32(groups[membership])])
    for group in groups:
        group_counts[uint32(group)] = 0
