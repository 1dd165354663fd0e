"""The metrics, one list at a time."""

from itertools import combinations
from math import log, log2, sqrt
from statistics import fmean

from tests.reference.list_rules import get_groups

PER_USER = ("precision", "recall", "f1", "hit_rate", "mrr", "map", "ndcg")


def compute_user_metrics(items, relevant_items, n):
    hits = [rank for rank, item in enumerate(items, 1) if item in relevant_items]
    precision, recall = len(hits) / n, len(hits) / len(relevant_items)
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / (precision + recall) if hits else 0,
        "hit_rate": bool(hits),
        "mrr": 1 / hits[0] if hits else 0,
        "map": sum(hit_count / rank for hit_count, rank in enumerate(hits, 1)) / len(relevant_items),
        "ndcg": sum(1 / log2(rank + 1) for rank in hits)
        / sum(1 / log2(2 + i) for i in range(min(n, len(relevant_items)))),
    }


def average_metrics(cases, n):
    """`cases` are pairs of a list and the relevant items."""
    user_metrics = [compute_user_metrics(items, relevant_items, n) for items, relevant_items in cases]
    return {name: fmean(metrics[name] for metrics in user_metrics) for name in PER_USER}


def get_ground_truth(oracle, test, relevant_from=3, repeats=False):
    truth = {}
    for (user, item), pair in type(oracle)(test, min_rating=relevant_from).training.items():
        if pair.liked and (repeats or item not in oracle.histories.get(user, {})):
            truth.setdefault(user, set()).add(item)
    return truth


def get_top_items(oracle, user, n):
    return [item for item, _, _ in oracle.candidates(user)[:n]]


def compute_cases(oracle, truth, n):
    return [(get_top_items(oracle, user, n), relevant_items) for user, relevant_items in truth.items()]


def compute_catalog_metrics(lists, audience, training_users):
    """`audience` counts the users who like each item of the training catalog."""
    recommended_items = [item for items in lists for item in items]
    recommendation_counts = [recommended_items.count(item) for item in audience]
    return {
        "coverage": len(set(recommended_items)) / len(audience),
        "popularity": fmean(log(1 + audience[item]) for item in recommended_items),
        "novelty": fmean(-log2(audience[item] / training_users) for item in recommended_items),
        "gini": sum(abs(a - b) for a in recommendation_counts for b in recommendation_counts)
        / (2 * len(recommendation_counts) * sum(recommendation_counts)),
    }


def compute_diversity(lists, catalog):
    per_list = []
    for items in lists:
        vectors = [categories for item in items if (categories := get_groups(catalog.get(item, {}), "categories"))]
        if len(vectors) > 1:
            per_list.append(1 - fmean(len(a & b) / sqrt(len(a) * len(b)) for a, b in combinations(vectors, 2)))
    return fmean(per_list)
