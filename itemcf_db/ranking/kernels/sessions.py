"""Merges the items of the current session into a stored history, as the SQL macro `with_session` does."""

from typing import Any

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit_helper
from itemcf_db.ranking.kernels.structures import IN_SESSION, POSITIVE, HistoryEntries


@jit_helper
def merge_session(
    session: Array,
    session_features: Array,
    history: HistoryEntries,
    history_start: Any,
    history_end: Any,
    flags: Array,
    merged: HistoryEntries,
) -> int:
    """Write the session's items and then the history's other entries to `merged`, and return its length.

    The first half of `session` holds its distinct items, newest first, and the second half their occurrence counts.
    The caller clears the IN_SESSION flags.
    """
    feature_count = len(history.features)
    session_length = len(session) // 2
    for position in range(session_length):
        item = session[position]
        occurrence_count = session[session_length + position]
        merged.nodes[position] = item
        merged.states[position] = POSITIVE
        for feature in range(feature_count):
            merged.features[feature, position] = session_features[feature, occurrence_count - 1]
        if item >= 0:
            flags[item] = IN_SESSION

    merged_length = session_length
    for entry in range(history_start, history_end):
        item = history.nodes[entry]
        if item < 0 or not flags[item] & IN_SESSION:
            merged.nodes[merged_length] = item
            merged.states[merged_length] = history.states[entry]
            for feature in range(feature_count):
                merged.features[feature, merged_length] = history.features[feature, entry]
            merged_length += 1
    return merged_length
