"""A brute-force recommender in plain Python, written from the formulas and never from the product's SQL."""

import struct
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from math import isfinite, log
from statistics import fmean
from typing import NamedTuple

from tests.reference.measures import Measures

MIN_EVIDENCE = 1e-9
RATING_MEASURES = ("rate_diff", "lira", "pearson", "adjusted_cosine", "msd", "pearson_baseline")


class Event(NamedTuple):
    """A rating if it has one, else a click."""

    user: object
    item: object
    rating: float | None = None
    time: datetime | None = None
    kind: str | None = None
    weight: float = 1


class Pair(NamedTuple):
    rating: float | None
    value: float | None
    liked: bool
    events: int
    time: datetime | None
    order: tuple


def to_float32(number):
    """Similarities and scores are rounded to a 32-bit float before they are ranked."""
    return struct.unpack("f", struct.pack("f", number))[0]


@dataclass
class Oracle:
    """The options are those of `build`. `later` holds the events that came after it."""

    log: list
    later: list = field(default_factory=list)
    scale: tuple = (1, 5, 1)
    similarity: str = "balanced"
    params: dict = field(default_factory=dict)
    k: int = 100
    normalize: str | None = None
    value: str | None = None
    by: str = "item"
    neighborhood: str = "source"
    scoring: str = "sum"
    min_support: int = 1
    min_similarity: float = 0
    min_neighbors: int = 1
    similarity_power: float = 1
    events: str = "all"
    event_weight: dict = field(default_factory=dict)
    min_rating: object = None
    max_user_items: int = 10_000
    history_decay: float = 1
    half_life: timedelta | None = None
    train_window: timedelta | None = None
    as_of: datetime | None = None
    backfill: bool = True
    hot_by: str = "users"
    hot_window: timedelta | None = None
    hot_weight: float = 0

    def __post_init__(self):
        compares_ratings = self.similarity in RATING_MEASURES or self.scoring != "sum"
        self.value = self.value or ("rating" if compares_ratings else "weight" if self.event_weight else "binary")
        self.normalize = self.normalize or ("sum" if self.similarity == "balanced" else "none")
        if self.min_rating is None:
            self.min_rating = "none" if self.value == "rating" else fmean(self.scale[:2])
        self.now = self.as_of or max((event.time for event in self.log if event.time), default=None)

    def feedback(self, events):
        grouped = defaultdict(dict)
        for arrival, event in enumerate(events):
            grouped[event.user, event.item][event if event.time else arrival] = arrival, event
        return {key: self._merge_events(list(pair_events.values())) for key, pair_events in grouped.items()}

    def _merge_events(self, arrivals):
        ratings = [(e.time or datetime.max, arrival, e.rating) for arrival, e in arrivals if e.rating is not None]
        weights = [e.weight * self.event_weight.get(e.kind, 1) for _, e in arrivals if e.rating is None]
        ratings, weights = ratings * (self.events != "clicks"), weights * (self.events != "ratings")
        rating, weight = max(ratings)[2] if ratings else None, sum(weights) if weights else 1
        value = {"binary": 1, "rating": rating, "weight": weight, "log_weight": log(1 + max(weight, 0))}[self.value]
        counts = bool(ratings) if self.value == "rating" else bool(ratings or weights) and weight > 0
        disliked = rating is not None and self.min_rating != "none" and rating < self.min_rating
        time = max((e.time for _, e in arrivals if e.time), default=None)
        order = (time or datetime.max, max(arrival for arrival, _ in arrivals))
        return Pair(rating, value, counts and not disliked, len(ratings) + sum(w > 0 for w in weights), time, order)

    def _select_window(self, window, end):
        start = self.now - window if window else datetime.min
        return [event for event in self.log if not event.time or start < event.time <= (end or datetime.max)]

    @cached_property
    def learned(self):
        pairs, kept, result = self.feedback(self._select_window(self.train_window, self.as_of)), Counter(), {}
        for (user, item), pair in sorted(pairs.items(), key=lambda entry: entry[1].order, reverse=True):
            kept[user] += 1
            if kept[user] <= self.max_user_items:
                result[user, item] = pair
        return result

    @cached_property
    def training(self):
        return {key: pair for key, pair in self.learned.items() if pair.liked}

    @cached_property
    def histories(self):
        result = defaultdict(dict)
        for (user, item), pair in self.feedback(self.log + self.later).items():
            result[user][item] = pair
        return dict(result)

    @cached_property
    def audience(self):
        return Counter(item for _, item in self.training)

    def tie(self, item):
        return -self.audience[item], item

    def get_member_tie_key(self, member):
        return -len(self.vectors.get(member, ())), member

    @cached_property
    def biases(self):
        """Surprise's alternating least squares."""
        rated = {key: pair.rating for key, pair in self.learned.items() if pair.rating is not None}
        mean, user_biases, item_biases = fmean(rated.values()), Counter(), Counter()
        for _ in range(10):
            for side, updated, fixed, damping in ((1, item_biases, user_biases, 10), (0, user_biases, item_biases, 15)):
                errors = defaultdict(list)
                for key, rating in rated.items():
                    errors[key[side]].append(rating - mean - fixed[key[1 - side]])
                for member, member_errors in errors.items():
                    updated[member] = sum(member_errors) / (damping + len(member_errors))
        return mean, user_biases, item_biases

    def compute_baseline(self, user, item):
        mean, user_biases, item_biases = self.biases
        return mean + user_biases[user] + item_biases[item]

    @cached_property
    def vectors(self):
        result = defaultdict(dict)
        for key, pair in self.training.items():
            rater, member = key if self.by == "item" else key[::-1]
            result[member][rater] = pair.value
        return dict(result)

    @cached_property
    def pairs(self):
        """{(history item, candidate): (similarity, support)}, before any cut."""
        steps, step_counts, members_of = {}, Counter(), defaultdict(set)
        for user, item in sorted(self.training, key=lambda key: self.training[key].order):
            step_counts[user] += 1
            steps[user, item] = step_counts[user]
        for member, raters in self.vectors.items():
            for rater in raters:
                members_of[rater].add(member)
        compute_baseline = (
            self.compute_baseline if self.by == "item" else lambda item, user: self.compute_baseline(user, item)
        )
        measure, result = getattr(Measures(self.vectors, steps, compute_baseline, self.scale), self.similarity), {}
        for i, raters in self.vectors.items():
            for j in set().union(*(members_of[rater] for rater in raters)) - {i}:
                shared = raters.keys() & self.vectors[j].keys()
                if (similarity := measure(i, j, shared, **self.params)) is not None:
                    result[i, j] = similarity if isinstance(similarity, tuple) else (similarity, len(shared))
        return result

    @cached_property
    def nearest(self):
        """{owner: [(other, weight, support)]}, best first."""
        candidate_neighbors, result = defaultdict(list), {}
        for (i, j), (similarity, support) in self.pairs.items():
            query, neighbor = (i, j) if self.neighborhood == "source" or self.by == "user" else (j, i)
            passes_threshold = isfinite(similarity) and to_float32(similarity) >= to_float32(
                max(MIN_EVIDENCE, self.min_similarity)
            )
            if passes_threshold and support >= self.min_support:
                candidate_neighbors[query].append((neighbor, to_float32(similarity), support))
        for query, neighbors in candidate_neighbors.items():
            kept = self._sort_best_first(neighbors)[: None if self.neighborhood == "rated" else self.k]
            powers = [similarity**self.similarity_power for _, similarity, _ in kept]
            unit = {"none": 1, "sum": sum(powers), "max": max(powers)}[self.normalize]
            normalized = [
                (neighbor[0], to_float32(power / unit), neighbor[2])
                for neighbor, power in zip(kept, powers, strict=True)
            ]
            result[query] = self._sort_best_first(normalized)
        return result

    def _sort_best_first(self, neighbors):
        return sorted(neighbors, key=lambda neighbor: (-neighbor[1], self.get_member_tie_key(neighbor[0])))

    def neighbors(self):
        return [
            (query, neighbor, rank, weight, support)
            for query in sorted(self.nearest)
            for rank, (neighbor, weight, support) in enumerate(self.nearest[query][: self.k], 1)
        ]

    @cached_property
    def incoming_edges(self):
        """{the item to score, or with by="user" the user to score for: {neighbor: weight}}"""
        result = defaultdict(dict)
        for query, neighbors in self.nearest.items():
            for neighbor, weight, _ in neighbors:
                target, source = (
                    (neighbor, query) if (self.by, self.neighborhood) == ("item", "source") else (query, neighbor)
                )
                result[target][source] = weight
        return result

    @cached_property
    def hot_counts(self):
        """{item: count}, hottest first."""
        pairs, counts = self.training, Counter(dict.fromkeys(self.audience, 0))
        if self.hot_window:
            pairs = self.feedback([event for event in self._select_window(self.hot_window, self.now) if event.time])
        for (_, item), pair in pairs.items():
            if pair.liked:
                counts[item] += 1 if self.hot_by == "users" else pair.events
        return dict(sorted(counts.items(), key=lambda entry: (-entry[1], self.tie(entry[0]))))

    def trend(self, item):
        return self.hot_weight and self.hot_weight * self.hot_counts.get(item, 0) / max(1, *self.hot_counts.values())

    def compute_expected_rating(self, user, item):
        if self.scoring == "centered":
            return fmean(self.vectors[item if self.by == "item" else user].values())
        return self.compute_baseline(user, item) if self.scoring == "baseline" else 0

    def _compute_recency_weights(self, history):
        newest_first = sorted((item for item in history if history[item].liked), key=lambda i: history[i].order)[::-1]
        result = {item: self.history_decay**steps_back for steps_back, item in enumerate(newest_first)}
        for item in result:
            if self.half_life and history[item].time:
                result[item] *= 0.5 ** max((self.now - history[item].time) / self.half_life, 0)
        return result

    def votes(self, user, history, item, recency=None):
        """{neighbor: (weight, residual)}"""
        if self.by == "user":
            return {
                neighbor: (weight, self.training[neighbor, item].value - self.compute_expected_rating(neighbor, item))
                for neighbor, weight in self.incoming_edges[user].items()
                if (neighbor, item) in self.training
            }
        recency = recency or self._compute_recency_weights(history)
        return {
            source: (weight * recency[source], history[source].value - self.compute_expected_rating(user, source))
            for source, weight in self.incoming_edges[item].items()
            if source in recency
        }

    def _average(self, user, item, votes):
        return self.compute_expected_rating(user, item) + sum(w * r for w, r in votes) / sum(w for w, _ in votes)

    def candidates(self, user, history=None):
        """Every (item, score, origin) that a list may hold, in order."""
        history = self.histories.get(user, {}) if history is None else history
        scored_items, recency = [], self._compute_recency_weights(history)
        for hot_rank, item in enumerate(self.hot_counts, 1):
            if item in history:
                continue
            votes, score = list(self.votes(user, history, item, recency).values()), 0
            if len(votes) >= self.min_neighbors:
                score = sum(w * r for w, r in votes) if self.scoring == "sum" else self._average(user, item, votes)
            if score >= MIN_EVIDENCE:
                scored_items.append((item, to_float32(score + self.trend(item)), "cf"))
            elif self.trend(item) or self.backfill:
                scored_items.append((item, to_float32(self.trend(item)) or -hot_rank, "hot"))
        return sorted(scored_items, key=lambda row: (-row[1], self.tie(row[0])))

    def visit(self, items):
        """The history of an anonymous visit."""
        value = self.scale[1] if self.value == "rating" else 1
        return {item: Pair(None, value, True, 1, None, (step,)) for step, item in enumerate(items)}

    def repeats(self, user):
        known = {event.item for event in self.log}
        liked_pairs = [
            (item, pair) for item, pair in self.histories.get(user, {}).items() if pair.liked and item in known
        ]
        liked_pairs.sort(key=lambda entry: (-entry[1].events, datetime.max - entry[1].order[0], self.tie(entry[0])))
        return [(item, pair.events, "repeat") for item, pair in liked_pairs]

    def lists(self, n):
        return [
            (user, rank, *row)
            for user in sorted(self.histories)
            for rank, row in enumerate(self.candidates(user)[:n], 1)
        ]

    def predict(self, user, item):
        votes = []
        for source, weight in self.incoming_edges[item if self.by == "item" else user].items():
            key = (user, source) if self.by == "item" else (source, item)
            pair = self.histories.get(user, {}).get(source) if self.by == "item" else self.learned.get(key)
            if pair and pair.rating is not None:
                votes.append((weight, pair.rating - self.compute_expected_rating(*key)))
        votes = votes[: self.k] if self.neighborhood == "rated" else votes
        prediction = (
            self._average(user, item, votes) if len(votes) >= self.min_neighbors else self.compute_baseline(user, item)
        )
        return min(max(prediction, self.scale[0]), self.scale[1])
