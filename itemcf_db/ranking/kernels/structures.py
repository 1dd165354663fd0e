"""The arguments of the ranking kernels.

An *item* is an index into the items in tie-breaking order. A *node* is the source of edges: an item, or in a
user-based model the item count plus the key of a neighboring user. The node -1 is an item that the model does not know.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint8

from itemcf_db.engine.csr import Array, Csr
from itemcf_db.engine.top_k import TopKBuffers

# The state of a history entry.
SEEN_ONLY = 0  # The item is not listed, and contributes to no score.
POSITIVE = 1
POSITIVE_UNSEEN = 2  # The item contributes, and can be listed too, because it has not had the target event.

# The bit flags of an item while one list is made.
SEEN = uint8(1)
EXCLUDED = uint8(2)
GENERATED = uint8(4)  # It is a candidate in the current round.
REPEATABLE = uint8(8)  # It is in the history, and can be listed under the repeat quota.
SELECTED = uint8(16)
PRUNED = uint8(32)
IN_SESSION = uint8(64)

# The origin of a candidate. Every origin from ORIGIN_REPEAT up counts against the repeat quota.
ORIGIN_CF = 0
ORIGIN_POPULAR = 1
ORIGIN_REPEAT = 2
ORIGIN_PRERANKED = 3  # Entry i of a row's preranked candidates has the origin ORIGIN_PRERANKED + i.

NO_ITEMS = np.empty(0, np.int32)


class ModelArrays(NamedTuple):
    constants: Array
    edges: Csr  # All edge tables, stacked: row `table * node_count + node` holds the node's items and edge weights.
    item_features: Array  # One row for each `col` column of the formula.
    session_features: Array  # The history features of an item that a session contains once, twice and so on.


class HistoryEntries(NamedTuple):
    """One entry for each item or neighboring user in a history. If the formula needs it, the newest comes first."""

    nodes: Array
    states: Array
    features: Array  # One row for each `left` column of the formula.


class Histories(NamedTuple):
    """One row for each user. Row r has the `entries` from `indptr[r]` up to `indptr[r + 1]`."""

    indptr: Array
    entries: HistoryEntries
    user_offsets: Array
    has_session: Array  # Whether the row's user has an open session.
    preranked: Csr  # Each row's items and scores that precede all other candidates: repeats, or similar items.
    max_length: int


class PopularItems(NamedTuple):
    """Items in descending order of score."""

    items: Array
    scores: Array


class Backfill(NamedTuple):
    """The popular items under each set of weights."""

    returning: PopularItems
    session: PopularItems
    cold: PopularItems  # For a user without a positive interaction that the model knows.


NO_BACKFILL = Backfill(*[PopularItems(NO_ITEMS, np.empty(0, np.float32))] * 3)


class ItemGroups(NamedTuple):
    """One entry for each membership of an item in a group, sorted by item. `indptr` is indexed by item."""

    indptr: Array
    items: Array
    groups: Array
    caps: Array


class RuleArrays(NamedTuple):
    """The list rules of a request, evaluated for every item."""

    is_allowed: Array
    boosts: Array  # Each item's factor. It is empty if nothing is boosted.
    backfill: Backfill
    popularity_scale: float
    capped_groups: ItemGroups
    penalized_groups: ItemGroups
    category_penalty: float
    has_group_rules: bool
    group_count: int


class RankedLists(NamedTuple):
    """The length of each row's list, and the entries of all lists, concatenated."""

    lengths: Array
    items: Array
    scores: Array
    origins: Array


class Sources(NamedTuple):
    """The history entries whose edges contribute to the scores, with their SQL columns of these names."""

    entries: Array
    steps_back: Array
    step_items: Array


class HistoryStats(NamedTuple):
    """The floats are the SQL columns of the same names."""

    user_items: float
    user_total: float
    user_steps: float
    session_items: float
    user_offset: float
    source_count: int
    edge_count: int


class ScoredItems(NamedTuple):
    """The allowed items with a nonzero sum, packed contiguously so that the scoring loop vectorizes."""

    items: Array
    sums: Array
    features: Array
    score_bits: Array  # See `encode_score`. An item without a score has 0.


class Candidates(NamedTuple):
    """The candidates of one round, in descending order of score. `order` holds their positions in selection order."""

    items: Array
    scores: Array
    origins: Array
    order: Array


class PenaltyBuffers(NamedTuple):
    """The input and outputs of the SQL macro `penalized_scores`, for each candidate. A priority is a negated tier."""

    earlier_counts: Array
    priorities: Array
    strengths: Array


class ListBuffers(NamedTuple):
    """One thread's scratch arrays. `sums`, `flags` and `group_counts` are all zero between lists."""

    sums: Array
    flags: Array
    group_counts: Array
    merged_history: HistoryEntries
    sources: Sources
    scored: ScoredItems
    top_k: TopKBuffers
    candidates: Candidates
    penalties: PenaltyBuffers


class RequestedPairs(NamedTuple):
    """Row r of the histories is paired with `items[indptr[r] : indptr[r + 1]]`."""

    indptr: Array
    items: Array


class PairScores(NamedTuple):
    """One entry for each requested pair. `terms` and `top_sources` are empty unless they were requested."""

    is_cold: Array
    has_session: Array
    scores: Array  # NaN if no edge contributes.
    terms: Array  # One column for each signal.
    top_sources: Array  # The node with the largest contribution, or -1.


class TopSourceBuffers(NamedTuple):
    """The scratch arrays of the search for each item's largest contribution. All but the last are indexed by item."""

    top_nodes: Array
    top_contributions: Array
    contributions: Array  # Those of the current source.
    is_reached: Array  # Whether the current source has an edge to the item.
    reached_items: Array


class PairBuffers(NamedTuple):
    sums: Array
    is_requested: Array
    sources: Sources
    top_source: TopSourceBuffers


def allocate_sources(max_history_length: int) -> Sources:
    return Sources(
        entries=np.empty(max_history_length, np.uint64),
        steps_back=np.empty(max_history_length),
        step_items=np.empty(max_history_length),
    )
