"""The fitted score by brute force, from docs/guides/score.md. The weights and the half-life come from a `FitReport`."""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import cached_property
from itertools import permutations
from math import floor, log, log2, sqrt
from statistics import fmean

from tests.reference.oracle import Event, Oracle, to_float32

SESSION_TIMEOUT = timedelta(minutes=30)


def number_steps(pairs):
    """Return the step of each item of `pairs`, from 0. Items with one timestamp share a step."""
    moments = {item: pair.order[:1] if pair.time else pair.order for item, pair in pairs.items()}
    steps = {moment: step for step, moment in enumerate(sorted(set(moments.values())))}
    return {item: steps[moment] for item, moment in moments.items()}


class FittedOracle:
    """`later` has the events after the build. With `for_last`, there is one set of weights for all known users."""

    def __init__(self, events, fit, later=(), k=100, target=None, for_last=False):
        self.plain = Oracle(events, list(later), k=k)
        self.fit = fit
        self.half_life = fit.half_life
        self.k = k
        self.target = target
        self.has_sessions = bool(fit.half_life) and not for_last
        self.kinds = defaultdict(set)
        for event in [*events, *later]:
            self.kinds[event.user, event.item].add(event.kind)
        self.later_pairs = {event[:2] for event in later}

        now = self.plain.now
        self.ages = {key: now and (now - pair.time).total_seconds() for key, pair in self.plain.training.items()}
        pairs_by_user = defaultdict(dict)
        for (user, item), pair in self.plain.training.items():
            pairs_by_user[user][item] = pair
        self.steps = {user: number_steps(pairs) for user, pairs in pairs_by_user.items()}
        self._steps_back = {
            (user, item): min(max(steps.values()) - step, 20) if for_last else 0
            for user, steps in self.steps.items()
            for item, step in steps.items()
        }

        self.strengths = {"popularity": self.plain.audience, "ending": Counter()}
        for (_, item), steps_back in self._steps_back.items():
            self.strengths["ending"][item] += 0.7**steps_back
        if target:
            self.strengths["sales"] = Counter(item for _, item in {e[:2] for e in events if e.kind == target})
        if self.half_life:
            for name, factor in (("trend", 1), ("surge", 1 / 4), ("slow_trend", 4)):
                self.strengths[name] = self._compute_trend(factor * self.half_life)
            times = sorted(event.time for event in events if event.time)
            latest_seconds = (now - times[-(-7 * len(times) // 10) - 1]).total_seconds()
            self._fresh_seconds = min(40 * self.half_life, latest_seconds)
            span_seconds = (now - times[-(-len(times) // 1000) - 1]).total_seconds()
            self._bucket_seconds = span_seconds / len(self.plain.audience)

    def _compute_trend(self, half_life):
        bands = defaultdict(list)
        for (user, item), age in self.ages.items():
            bands[item, floor(4 * log2(age + 1)), self._steps_back[user, item]].append(age)
        result = Counter()
        for (item, *_), ages in bands.items():
            result[item] += len(ages) * 0.5 ** (fmean(ages) / half_life)
        return result

    @cached_property
    def _freshness(self):
        return {
            key: 0.5 ** (age / (8 * self.half_life)) for key, age in self.ages.items() if age <= self._fresh_seconds
        }

    @cached_property
    def _fresh_users(self):
        result = Counter()
        for (_, item), freshness in self._freshness.items():
            result[item] += freshness
        return result

    def _sum_pairs(self, compute_weight):
        """`compute_weight` takes the steps from the source to the item, the user's item count and the freshness."""
        sums = defaultdict(Counter)
        for user, steps in self.steps.items():
            for source, item in permutations(steps, 2):
                freshness = self._freshness.get((user, item), 0) if self.half_life else 0
                if weight := compute_weight(steps[item] - steps[source], len(steps), freshness):
                    sums[source][item] += weight
        return sums

    def _build_table(self, sums, compute_divisor, smoothing=0, k=None):
        table = {}
        for source, totals in sums.items():
            similarities = {item: to_float32(total / compute_divisor(source, item)) for item, total in totals.items()}
            kept = sorted(similarities, key=lambda item: (-similarities[item], self.plain.tie(item)))[: k or self.k]
            divisor = sum(map(similarities.get, kept)) + smoothing
            table[source] = {item: to_float32(similarities[item] / divisor) for item in kept}
        return table

    def _build_order_table(self, compute_weight):
        sums = self._sum_pairs(lambda gap, count, _: compute_weight(gap) * count**-0.25)
        return self._build_table(sums, lambda _, item: (self.plain.audience[item] + 5) ** 0.3, smoothing=0.5)

    def _sum_transitions(self, uses_freshness):
        def compute_weight(gap, count, freshness):
            weight = (abs(gap) <= 5) * (1 if gap >= 0 else 0.3) * 0.5 ** max(abs(gap) - 1, 0) / log(1 + count)
            return weight * freshness if uses_freshness else weight

        return self._sum_pairs(compute_weight)

    @cached_property
    def neighbors_table(self):
        return {source: {j: w for j, w, _ in neighbors} for source, neighbors in self.plain.nearest.items()}

    @cached_property
    def fresh_table(self):
        sums = self._sum_pairs(lambda _, count, freshness: freshness / sqrt(count))
        return self._build_table(sums, lambda _, item: self._fresh_users[item] + 20)

    @cached_property
    def next_table(self):
        return self._build_table(
            self._sum_transitions(True), lambda _, item: (self._fresh_users[item] + 20) ** 0.75, 0.5
        )

    @cached_property
    def sequence_table(self):
        users = self.plain.audience
        return self._build_table(self._sum_transitions(False), lambda source, item: users[source] * users[item] ** 0.2)

    @cached_property
    def adjacent_table(self):
        return self._build_order_table(lambda gap: gap == 1)

    @cached_property
    def forward_table(self):
        return self._build_order_table(lambda gap: 0 < gap <= 10 and 0.6 ** (gap - 1))

    @cached_property
    def window_table(self):
        return self._build_order_table(lambda gap: abs(gap) <= 20 and (1 if gap >= 0 else 0.6) * 0.8 ** (abs(gap) - 1))

    @cached_property
    def basket_table(self):
        sums = self._sum_pairs(lambda gap, count, _: (gap == 0) / sqrt(count))
        return self._build_table(sums, lambda _, item: sqrt(self.plain.audience[item] + 5), 0.1, min(self.k, 50))

    @cached_property
    def two_hop_table(self):
        sums = defaultdict(Counter)
        for source, first_edges in self.window_table.items():
            for middle, first_similarity in first_edges.items():
                for item, second_similarity in self.window_table.get(middle, {}).items():
                    if item != source:
                        sums[source][item] += first_similarity * second_similarity
        return self._build_table(sums, lambda *_: 1)

    @cached_property
    def repurchase_table(self):
        events = Counter()
        for (_, item), pair in self.plain.training.items():
            events[item] += pair.events
        return {item: {item: (count - self.plain.audience[item] + 1) / (count + 5)} for item, count in events.items()}

    @cached_property
    def itself_table(self):
        return {item: {item: 1} for item in self.plain.audience}

    @cached_property
    def time_table(self):
        sums = defaultdict(Counter)
        for (_, item), age in self.ages.items():
            sums[self._get_time_bucket(age)][item] += 1
        return self._build_table(sums, lambda *_: 1)

    def _get_time_bucket(self, age):
        return min(floor(age / self._bucket_seconds), len(self.plain.audience) - 1)

    def _get_history(self, user, visit):
        visit_events = [Event(user, item) for item in visit]
        visit_pairs = {
            item: pair._replace(order=(pair.order[0], pair.order[1] + 10**9))
            for (_, item), pair in self.plain.feedback(visit_events).items()
        }
        pairs = self.plain.histories.get(user, {}) | visit_pairs
        return {item: pair for item, pair in pairs.items() if pair.liked}

    def _is_in_session(self, user, item, pair, visit):
        if not self.has_sessions:
            return False
        if pair.time:
            return pair.time > self.plain.now - SESSION_TIMEOUT
        return item in visit or (user, item) in self.later_pairs

    def _list_amounts(self, user, history, visit):
        """Yield the signal, its table, the source in that table and the amount, for each history item and signal."""
        steps = number_steps(history)
        step_sizes = Counter(steps.values())
        session = {item for item, pair in history.items() if self._is_in_session(user, item, pair, visit)}
        for item, pair in history.items():
            back = len(step_sizes) - 1 - steps[item]
            size = step_sizes[steps[item]]
            age = max((self.plain.now - pair.time).total_seconds(), 0) if pair.time else 0
            seen = item in visit or self.is_seen(user, item)
            in_cart = (item in session) / max(len(session), 1)
            shares = {
                decay: (back < 50) * decay**back / sum(decay**step for step in range(len(step_sizes))) / size
                for decay in (0.6, 0.7, 0.75, 0.9)
            }
            amounts = [
                ("neighbors", "neighbors", 1 / len(history)),
                ("recent", "neighbors", shares[0.7]),
                ("cart", "neighbors", in_cart),
                ("fresh", "fresh", 1 / len(history)),
                ("basket", "basket", in_cart),
                ("adjacent", "adjacent", (back == 0) / size),
                ("forward", "forward", shares[0.6]),
                ("window", "window", shares[0.9]),
                ("two_hop", "two_hop", 3 * shares[0.75]),
                ("two_hop_last", "two_hop", (back == 0) / size),
                ("sequence", "sequence", (back < 20) * 0.1 * 0.4**back / size),
                ("repeat", "itself", seen * pair.events / len(history)),
                ("habit", "itself", seen * (pair.events - 1) / 300),
                ("share", "itself", seen * pair.events / len(step_sizes) / 10),
                ("revisit", "itself", seen * 0.7**back / 30),
                ("last_step", "itself", seen * (back == 0) / 10),
                ("repurchase", "repurchase", seen * 0.03),
                ("interest", "itself", (not seen) * pair.events / len(history)),
                *((f"own {kind}", "itself", (not seen) / 30) for kind in self.kinds.get((user, item), ())),
            ]
            if self.half_life:
                amounts += [
                    ("next", "next", (back < 10) * 0.1 * 0.2**back * 0.5 ** (2 * age / self.half_life) / size),
                    ("warmth", "itself", (not seen) / (1 + 30 * age / self.half_life)),
                ]
                if item in self.plain.audience:
                    yield "moment", "time", self._get_time_bucket(age), (back == 0) / size
            for signal, table, amount in amounts:
                yield signal, table, item, amount

    def _compute_all_terms(self, user, visit=(), popularity_scale=1):
        """Return each item's nonzero terms by signal."""
        history = self._get_history(user, visit)
        weights = self.fit.weights
        if not history.keys() & self.plain.audience.keys():
            weights = self.fit.new_user_weights
        elif any(self._is_in_session(user, item, pair, visit) for item, pair in history.items()):
            weights = self.fit.session_weights

        sums = defaultdict(Counter)
        for signal, table, source, amount in self._list_amounts(user, history, visit):
            if weights.get(signal):
                for item, similarity in getattr(self, f"{table}_table").get(source, {}).items():
                    sums[signal][item] += amount * similarity
        terms = defaultdict(dict)
        for signal, weight in weights.items():
            if strengths := self.strengths.get(signal):
                values = {item: 100 * strength / max(strengths.values()) for item, strength in strengths.items()}
                weight *= popularity_scale
            else:
                values = {item: 300 * total for item, total in sums[signal].items() if total >= 1e-9}
            for item, value in values.items():
                if weight and value:
                    terms[item][signal] = weight * log(1 + value)
        return terms

    def terms(self, user, item):
        return self._compute_all_terms(user)[item]

    def is_seen(self, user, item):
        return (user, item) in self.kinds and (not self.target or self.target in self.kinds[user, item])

    def recommend(self, user, n=10, repeats=0, visit=(), popularity_scale=1):
        terms = self._compute_all_terms(user, visit, popularity_scale)
        scores = {item: float(sum(terms[item].values())) for item in self.plain.audience if item not in visit}
        recommendations = []
        for item in sorted(scores, key=lambda item: (-to_float32(scores[item]), self.plain.tie(item))):
            repeats -= self.is_seen(user, item)
            if repeats >= 0 or not self.is_seen(user, item):
                recommendations.append((item, scores[item]))
        return recommendations[:n]
