"""Neighbors by text and the slots of --new by brute force, from docs/guides/new-items.md."""

from collections import Counter
from math import log, sqrt

from tests.reference.list_rules import CONDITIONS, get_boost_factor, get_groups
from tests.reference.oracle import to_float32


def compute_text_neighbors(catalog, tie, k=50):
    """For each item, rows of (other, cosine, shared words). Titles are plain words with spaces."""
    texts = {
        item: set(columns["title"].lower().split()) | get_groups(columns, "categories")
        for item, columns in catalog.items()
    }
    document_frequencies = Counter(word for words in texts.values() for word in words)
    square = {word: (1 + log(len(texts) / count)) ** 2 for word, count in document_frequencies.items()}
    length = {item: sqrt(sum(map(square.get, words))) for item, words in texts.items()}
    neighbors_by_item = {}
    for item, words in texts.items():
        shared = {
            other: words & other_words for other, other_words in texts.items() if other != item and words & other_words
        }
        neighbors = [
            (j, to_float32(sum(map(square.get, shared_words)) / length[item] / length[j]), len(shared_words))
            for j, shared_words in shared.items()
        ]
        neighbors_by_item[item] = sorted(neighbors, key=lambda row: (-row[1], tie(row[0])))[:k]
    return neighbors_by_item


def compute_priors(events, catalog, now=None, half_life=0):
    """The prior of each cold-start item. An event must be a like, or its pair's only event with a negative weight."""
    latest = {(entry.user, entry.item): entry for entry in sorted(events, key=lambda entry: entry.time)}
    priors = {}
    for item in catalog:
        item_events = [entry for entry in latest.values() if entry.item == item]
        trend = (
            sum(0.5 ** ((now - entry.time).total_seconds() / half_life) for entry in item_events) if half_life else 0
        )
        if len(item_events) < 5:
            priors[item] = 0.1 + 4 * trend if item_events else 1
    return priors


def compute_cold_start_scores(liked, neighbors, priors):
    votes = Counter()
    for source in liked:
        for item, cosine, _ in neighbors.get(source, []):
            if item in priors and item not in liked:
                votes[item] += to_float32(cosine * priors[item]) / len(liked)
    return votes


def merge_cold_start(
    base_list, scores, catalog, tie, n, new, where=None, exclude=(), max_per=None, boost=None, offset=0, **_
):
    """`base_list` is the list without --new, and `scores` are those of the new items. Rows start with the item."""
    allowed = [item for item in scores if item not in exclude and CONDITIONS[where](catalog[item])]
    cold_start_rows = [
        (item, to_float32(to_float32(scores[item]) * get_boost_factor(catalog[item], boost or {})), "new")
        for item in allowed
    ]
    base_list, head = base_list[: offset + n + 3 * new], max(n - new, 0)
    selected, group_counts = [], Counter()

    def select(candidates, max_count):
        for row in candidates:
            caps = {g: cap for name, cap in (max_per or {}).items() for g in get_groups(catalog.get(row[0], {}), name)}
            if (
                max_count
                and all(group_counts[g] < caps[g] for g in caps)
                and row[0] not in [entry[0] for entry in selected]
            ):
                selected.append(row)
                group_counts.update(caps.keys())
                max_count -= 1

    select(base_list[:head], head)
    select(sorted(cold_start_rows, key=lambda row: (-row[1], tie(row[0]))), min(new, n))
    select(base_list[head:], offset + n)
    return selected[offset : offset + n]
