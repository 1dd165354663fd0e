-- One row per item pair, with a cosine that is weighted by inverse user frequency.
--
-- A very active user is weak evidence for any one pair, so each shared user has the weight `1 / ln(1 + user_items)`. As
-- in `cooccurrence`, the sum is divided by the geometric mean of the two items' user counts.
CREATE OR REPLACE MACRO iuf_cosine_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(1 / ln(1 + user_items)) / sqrt(item_users * neighbor_users) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_users, neighbor_users;

COMMENT ON MACRO TABLE iuf_cosine_similarity IS
'A cosine in which each shared user has the weight 1 / ln(1 + the user''s item count).';
