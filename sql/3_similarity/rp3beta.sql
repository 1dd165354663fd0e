-- One row per item pair, with the probability of a random walk from the item through a user to the candidate.
--
-- The first step has the probability `1 / item_users`, and the second `1 / user_items`. Both are raised to the power
-- `alpha`, and their product is summed over all paths to the candidate. Walks often end at popular items, so the sum is
-- divided by the candidate's user count to the power `beta`. With a `beta` of 0, this measure is P3alpha.
--
-- See Paudel, Christoffel, Newell and Bernstein, "Updatable, accurate, diverse, and scalable recommendations for
-- interactive applications", 2016.
CREATE OR REPLACE MACRO rp3beta_similarity(alpha := 1, beta := 0.5) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(pow(user_items, -alpha)) * pow(item_users, -alpha) * pow(neighbor_users, -beta) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE rp3beta_similarity IS
'The probability of a random walk from item to user to candidate, down-weighted for popular candidates.
Tune: alpha=0.2..1.4, beta=0..0.8.';
