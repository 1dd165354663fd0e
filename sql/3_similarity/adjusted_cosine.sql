-- One row per item pair, with the adjusted cosine of the ratings.
--
-- Users differ in their mean rating. This measure subtracts the user's mean from each rating, and takes the cosine of
-- the deviations over the users who rated both items. The factor `n / (n + shrink)`, for n shared users, shrinks a
-- similarity with low support toward 0.
--
-- See Sarwar, Karypis, Konstan and Riedl, "Item-based collaborative filtering recommendation algorithms", 2001.
CREATE OR REPLACE MACRO adjusted_cosine_similarity(shrink := 50) AS TABLE
SELECT
    item_id,
    neighbor_id,
    cf_work.correlation(
        cf_work.deviation(item_value, user_mean, max_abs_value),
        cf_work.deviation(neighbor_value, user_mean, max_abs_value)
    ) * count(*) / (count(*) + shrink) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE adjusted_cosine_similarity IS
'The cosine of the ratings after subtracting each user''s mean, shrunk toward 0 for pairs with few shared users.
Defaults: value=rating.';
