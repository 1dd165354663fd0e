-- One row per item pair, with its off-diagonal entry in the Gram matrix of EASE: the dot product of the two items.
--
-- EASE learns all weights jointly, by a linear regression of each item on all other items with the L2 penalty `ridge`.
-- `build` adds the diagonal and inverts the matrix outside SQL. If P is the inverse, the weight from item i to
-- candidate j is `-P(i, j) / P(j, j)`. The other parameters are 0 in the paper, and their formulas are in
-- sql/4_neighbors/regression.
--
-- See Steck, "Embarrassingly shallow autoencoders for sparse data", 2019.
CREATE OR REPLACE MACRO ease_gram(
    ridge := 500, item_ridge := 0, damping := 0, source_power := 0, target_power := 0
) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(
        item_value * neighbor_value
        * cf_work.ease_sample_weight(user_items, total_value / global_mean / total_users, damping)
    ) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE ease_gram IS
'The Gram matrix that build inverts for the measure ease, a linear model whose weights may be negative.
Defaults: by=item, k=500.
Tune: ridge=20..5000, item_ridge=0..5, damping=0..1, target_power=0..0.4.';
