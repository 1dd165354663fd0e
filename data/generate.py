"""Write the synthetic demo ratings: python data/generate.py [OUTPUT_DIRECTORY].

Every draw uses Random.random(), the only method whose sequence is stable across Python versions. The output depends
on the order of the draws.
"""

import csv
import sys
from pathlib import Path
from random import Random
from typing import NamedTuple

DATA_DIRECTORY = Path(__file__).parent
SEED = 1
USER_COUNT = 1000
START_EPOCH_SECONDS = 1_672_531_200  # 2023-01-01 00:00 UTC
SPAN_SECONDS = 730 * 86_400
MAX_TASTES = 3
TASTE_WEIGHT = 50  # The sampling weight of a film that matches the user's tastes, relative to any other film.
CLUSTER_BOOST = 5  # A rating of 4 or 5 multiplies the sampling weights of the film's cluster by this factor, once.
OUTLIER_PROBABILITY = 0.04  # The probability of a rating of 1 or 2 that ignores the user's tastes.
EXAMPLE_USER_ID = 42  # The user in the docs' examples, who rates only science fiction.


class Film(NamedTuple):
    item_id: int
    tastes: frozenset[str]
    cluster: str  # A franchise, director or subgenre.
    fame: int  # From 1 to 5.


class UserProfile(NamedTuple):
    rating_count: int
    tastes: set[str]
    has_noise: bool  # Whether the user rates films outside `tastes`, and gives outlier ratings.


class Rating(NamedTuple):
    user_id: int
    item_id: int
    rating: int
    timestamp: int


def read_films() -> list[Film]:
    with (DATA_DIRECTORY / "tastes.csv").open(encoding="utf-8", newline="") as file:
        return [
            Film(int(row["item_id"]), frozenset(row["tastes"].split("|")), row["cluster"], int(row["fame"]))
            for row in csv.DictReader(file)
        ]


def draw_index(rng: Random, weights: list[int]) -> int:
    """Draw an index with a probability proportional to its weight."""
    remaining_weight = int(rng.random() * sum(weights))
    for index, weight in enumerate(weights):
        remaining_weight -= weight
        if remaining_weight < 0:
            return index
    raise ValueError("weights must contain a positive value")


def draw_profile(rng: Random, films: list[Film]) -> UserProfile:
    rating_count = int(10 / (0.065 + 0.75 * rng.random())) - 4  # Long-tailed, from 8 to 149.
    # Tastes come from films that are drawn by fame, so some tastes are more common than others.
    fame_weights = [film.fame for film in films]
    seed_films = [films[draw_index(rng, fame_weights)] for _ in range(1 + rating_count // 18)]
    tastes = {sorted(film.tastes)[draw_index(rng, [1] * len(film.tastes))] for film in seed_films[:MAX_TASTES]}
    return UserProfile(rating_count, tastes, has_noise=True)


def draw_timestamps(rng: Random, count: int) -> list[int]:
    """Draw `count` sorted timestamps, uniformly from a random part of the span."""
    start_fraction = 0.6 * rng.random() * rng.random()
    end_fraction = 1 - 0.4 * rng.random() * rng.random() * rng.random()
    fractions = [start_fraction + (end_fraction - start_fraction) * rng.random() for _ in range(count)]
    return sorted(START_EPOCH_SECONDS + int(SPAN_SECONDS * fraction) for fraction in fractions)


def draw_rating(rng: Random, film: Film, profile: UserProfile, user_bias: float) -> int:
    base_rating = 3.6 if film.tastes & profile.tastes else 2.3
    mean = base_rating + 0.15 * film.fame + user_bias
    noise = 1.6 * (rng.random() - rng.random())
    is_outlier = rng.random() < OUTLIER_PROBABILITY
    if is_outlier and profile.has_noise:
        return 1 + int(2 * rng.random())
    return min(5, max(1, round(mean + noise)))


def compute_sampling_weight(film: Film, profile: UserProfile) -> int:
    popularity = 1 + film.fame * film.fame
    if film.tastes & profile.tastes:
        return popularity * TASTE_WEIGHT
    return popularity if profile.has_noise else 0


def generate_user_ratings(user_id: int, films: list[Film]) -> list[Rating]:
    """Return the ratings of one user, oldest first."""
    rng = Random(SEED * 1_000_000 + user_id)
    profile = draw_profile(rng, films)
    if user_id == EXAMPLE_USER_ID:
        profile = UserProfile(rating_count=20, tastes={"space"}, has_noise=False)
    weights = [compute_sampling_weight(film, profile) for film in films]
    timestamps = draw_timestamps(rng, profile.rating_count)
    user_bias = rng.random() - 0.5
    boosted_clusters: set[str] = set()
    ratings = []
    for timestamp in timestamps:
        film_index = draw_index(rng, weights)
        film = films[film_index]
        weights[film_index] = 0  # Films are sampled without replacement.
        rating = draw_rating(rng, film, profile, user_bias)
        ratings.append(Rating(user_id, film.item_id, rating, timestamp))
        if rating >= 4 and film.cluster not in boosted_clusters:
            boosted_clusters.add(film.cluster)
            for index, other_film in enumerate(films):
                if other_film.cluster == film.cluster:
                    weights[index] *= CLUSTER_BOOST
    return ratings


def write_ratings(output_directory: Path) -> None:
    films = read_films()
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / "ratings.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Rating._fields)
        for user_id in range(1, USER_COUNT + 1):
            writer.writerows(generate_user_ratings(user_id, films))


if __name__ == "__main__":
    write_ratings(Path(sys.argv[1]) if len(sys.argv) > 1 else DATA_DIRECTORY)
