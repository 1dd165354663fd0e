"""The view `recommendations` scores users in batches."""

import re

import pytest

from tests.helpers.events import generate_events


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"by": "user"}])
def test_limit_scores_only_first_batch(open_recommender, options):
    def count_intermediate_rows(query):
        plan = recommender.sql(f"EXPLAIN (ANALYZE, FORMAT json) {query}").iloc[0, 1]
        return sum(map(int, re.findall(r'"(?:operator_cardinality|intermediate_rows)": (\d+)', plan)))

    recommender = open_recommender(generate_events(2, 8000, users=2000, items=60))
    recommender.build(similarity="cosine", k=10, **options)
    total = count_intermediate_rows("FROM recommendations")
    assert count_intermediate_rows("FROM recommendations LIMIT 5") < total / 5
    # A user-based model reads the other users' events in each step of the view's recursion, even for one user.
    max_share = 1 / 5 if options else 1 / 10
    assert count_intermediate_rows("FROM recommendations WHERE user_id = '1500'") < total * max_share
    assert recommender.sql("FROM recommendations ORDER BY user_id::INT, rank").equals(
        recommender.sql("FROM recommend_all()")
    )
