-- One row per item pair, with the G-test statistic against the hypothesis that the two items are independent.
--
-- The 2x2 contingency table counts the users with both items, only the item, only the candidate, and neither. The
-- statistic is twice the sum over the cells of `count * ln(count / expected count)`, which the query expands into terms
-- of the form x ln x. Negative association also gives a high statistic, so HAVING keeps only the pairs that co-occur
-- more often than expected.
--
-- See Dunning, "Accurate methods for the statistics of surprise and coincidence", 1993.
CREATE OR REPLACE MACRO log_likelihood_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    2 * (
        cf_work.x_ln_x(count(*))
        + cf_work.x_ln_x(item_users - count(*))
        + cf_work.x_ln_x(neighbor_users - count(*))
        + cf_work.x_ln_x(total_users - item_users - neighbor_users + count(*))
        - (cf_work.x_ln_x(item_users) + cf_work.x_ln_x(total_users - item_users))
        - (cf_work.x_ln_x(neighbor_users) + cf_work.x_ln_x(total_users - neighbor_users))
        + cf_work.x_ln_x(total_users)
    ) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users, total_users
HAVING count(*) * total_users > item_users * neighbor_users;

COMMENT ON MACRO TABLE log_likelihood_similarity IS
'Dunning''s log likelihood ratio, for pairs that co-occur more often than independent items would.';
