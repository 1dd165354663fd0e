"""Every measure, one pair at a time, from its published definition. Nothing here reads the product's SQL."""

from collections import defaultdict
from functools import cached_property
from math import log, log10, nan, sqrt
from statistics import fmean


def divide_or_nan(numerator, denominator):
    return numerator / denominator if denominator else nan


def compute_correlation(pairs):
    return divide_or_nan(
        sum(x * y for x, y in pairs), sqrt(sum(x * x for x, _ in pairs) * sum(y * y for _, y in pairs))
    )


class Measures:
    """`values[item][user]`. A measure takes the history item, the candidate and their co-raters; None is no pair."""

    def __init__(self, values, steps, baseline, scale):
        self.values, self.steps, self.baseline, self.scale = values, steps, baseline, scale
        self.values_by_user = defaultdict(list)
        for raters in values.values():
            for user, value in raters.items():
                self.values_by_user[user].append(value)

    def count_users(self, item):
        return len(self.values[item])

    def count_items(self, user):
        return len(self.values_by_user[user])

    def norm(self, item):
        return sqrt(sum(value**2 for value in self.values[item].values()))

    def get_value_pairs(self, i, j, shared):
        return [(self.values[i][user], self.values[j][user]) for user in shared]

    def idf(self, user):
        return log(len(self.values) / (1 + self.count_items(user)))

    @cached_property
    def average_length(self):
        return fmean(sum(raters.values()) for raters in self.values.values())

    def none(self, i, j, shared):
        return None

    def cooccurrence(self, i, j, shared):
        return len(shared) / sqrt(self.count_users(i) * self.count_users(j))

    def rate_diff(self, i, j, shared, tolerance=3):
        closeness = sum(1 - abs(x - y) / tolerance for x, y in self.get_value_pairs(i, j, shared))
        return closeness / sqrt(self.count_users(i) * self.count_users(j)) if len(shared) >= 2 else None

    def lira(self, i, j, shared):
        low, high, step = self.scale
        levels, total = round((high - low) / step) + 1, 0
        for x, y in self.get_value_pairs(i, j, shared):
            gap = round(abs(x - y) / step)
            clustered_probability = 2.0**-gap if gap == levels - 1 else 2.0 ** -(gap + 1)
            chance_probability = 2 * (levels - gap) / levels**2 if gap else 1 / levels
            total += log10(clustered_probability / chance_probability)
        return total

    def cosine(self, i, j, shared, shrink=0):
        return divide_or_nan(
            sum(x * y for x, y in self.get_value_pairs(i, j, shared)), self.norm(i) * self.norm(j) + shrink
        )

    def asymmetric_cosine(self, i, j, shared, alpha=0.5, shrink=0):
        lengths = (self.norm(i) ** 2) ** alpha * (self.norm(j) ** 2) ** (1 - alpha)
        return divide_or_nan(sum(x * y for x, y in self.get_value_pairs(i, j, shared)), lengths + shrink)

    def _correlate_around(self, i, j, shared, center):
        return compute_correlation(
            [[self.values[item][user] - center(user, item) for item in (i, j)] for user in shared]
        )

    def pearson(self, i, j, shared, shrink=50):
        correlation = self._correlate_around(i, j, shared, lambda _, item: fmean(self.values[item].values()))
        return correlation * len(shared) / (len(shared) + shrink)

    def adjusted_cosine(self, i, j, shared, shrink=50):
        correlation = self._correlate_around(i, j, shared, lambda user, _: fmean(self.values_by_user[user]))
        return correlation * len(shared) / (len(shared) + shrink)

    def pearson_baseline(self, i, j, shared, shrink=100):
        return self._correlate_around(i, j, shared, self.baseline) * divide_or_nan(
            len(shared) - 1, len(shared) - 1 + shrink
        )

    def msd(self, i, j, shared):
        return 1 / (1 + fmean((x - y) ** 2 for x, y in self.get_value_pairs(i, j, shared)))

    def iuf_cosine(self, i, j, shared):
        return sum(1 / log(1 + self.count_items(user)) for user in shared) / sqrt(
            self.count_users(i) * self.count_users(j)
        )

    def balanced(self, i, j, shared, user_power=0.5, item_power=0.65, shrink=20):
        return (
            sum(self.count_items(user) ** -user_power for user in shared) / (self.count_users(j) + shrink) ** item_power
        )

    def jaccard(self, i, j, shared, shrink=0):
        return len(shared) / (len(self.values[i].keys() | self.values[j].keys()) + shrink)

    def tversky(self, i, j, shared, alpha=1, beta=0.5, shrink=0):
        only_i, only_j = (len(self.values[item].keys() - shared) for item in (i, j))
        return len(shared) / (len(shared) + alpha * only_i + beta * only_j + shrink)

    def lift(self, i, j, shared):
        users = len(self.values_by_user)
        return (len(shared) / users) / (self.count_users(i) / users * self.count_users(j) / users)

    def conditional(self, i, j, shared, shrink=0):
        return len(shared) / (self.count_users(i) + shrink)

    def log_likelihood(self, i, j, shared):
        users, get_value_pairs, with_i, with_j = (
            len(self.values_by_user),
            len(shared),
            self.count_users(i),
            self.count_users(j),
        )
        cells = [
            (get_value_pairs, with_i * with_j),
            (with_i - get_value_pairs, with_i * (users - with_j)),
            (with_j - get_value_pairs, (users - with_i) * with_j),
            (users - with_i - with_j + get_value_pairs, (users - with_i) * (users - with_j)),
        ]
        statistic = 2 * sum(observed * log(observed * users / margins) for observed, margins in cells if observed)
        return statistic if get_value_pairs * users > with_i * with_j else None

    def tfidf(self, i, j, shared):
        if min(min(self.values[item].values()) for item in (i, j)) < 0:
            return nan
        vector_i, vector_j = (
            {u: sqrt(value) * self.idf(u) for u, value in self.values[item].items()} for item in (i, j)
        )
        lengths = sqrt(sum(x * x for x in vector_i.values()) * sum(y * y for y in vector_j.values()))
        return divide_or_nan(sum(vector_i[user] * vector_j[user] for user in shared), lengths)

    def bm25(self, i, j, shared, k1=1.2, b=0.75):
        def weight(item, user):
            value, length = self.values[item][user], sum(self.values[item].values())
            return value * (k1 + 1) / (k1 * (1 - b + b * length / self.average_length) + value) * self.idf(user)

        return sum(weight(i, user) * weight(j, user) for user in shared)

    def rp3beta(self, i, j, shared, alpha=1, beta=0.5):
        return (
            sum((1 / self.count_users(i) / self.count_items(user)) ** alpha for user in shared)
            / self.count_users(j) ** beta
        )

    def sequence(self, i, j, shared, reach=5, decay=0.5, backward=0.3, beta=0.2):
        gaps = {user: self.steps[user, j] - self.steps[user, i] for user in shared}
        votes = [
            (1 if gap > 0 else backward) * decay ** (abs(gap) - 1) / log(1 + self.count_items(user))
            for user, gap in gaps.items()
            if abs(gap) <= reach
        ]
        # Only the users within reach support the pair.
        return (sum(votes) / (self.count_users(i) * self.count_users(j) ** beta), len(votes)) if votes else None
