-- One row per user and ordered pair of items with which that user has positive interactions.
--
-- Every similarity measure is a GROUP BY over this view. The `item_` columns describe the history item, and the
-- `neighbor_` columns describe the candidate.
CREATE OR REPLACE VIEW co_ratings AS
WITH positive_interactions AS (SELECT * FROM cf_model.similarity_input()),

rating_biases AS (SELECT * FROM cf_model.side_biases()),

item_summary AS (
    SELECT stats.*, member_id, idf_norm, coalesce(bias, 0) AS bias
    FROM cf_work.item_stats('positive_interactions') AS stats
    INNER JOIN cf_model.members() AS member ON stats.item_key = member.member_key
    INNER JOIN cf_model.idf_norms('positive_interactions') USING (item_key)
    LEFT JOIN rating_biases ON side = 'item' AND stats.item_key::VARCHAR = rating_biases.member_key::VARCHAR
),

user_summary AS (
    SELECT stats.*, coalesce(bias, 0) AS bias
    FROM cf_work.user_stats('positive_interactions') AS stats
    LEFT JOIN rating_biases ON side = 'user' AND stats.user_key::VARCHAR = rating_biases.member_key::VARCHAR
)

SELECT
    item.member_id AS item_id, neighbor.member_id AS neighbor_id,
    item_interaction.value AS item_value, neighbor_interaction.value AS neighbor_value,
    item_interaction.step AS item_step, neighbor_interaction.step AS neighbor_step,
    item.users AS item_users, neighbor.users AS neighbor_users,
    item.total AS item_total, neighbor.total AS neighbor_total,
    item.mean AS item_mean, neighbor.mean AS neighbor_mean,
    item.norm AS item_norm, neighbor.norm AS neighbor_norm,
    item.idf_norm AS item_idf_norm, neighbor.idf_norm AS neighbor_idf_norm,
    item.bias AS item_bias, neighbor.bias AS neighbor_bias,
    user_summary.items AS user_items, user_summary.mean AS user_mean, user_summary.bias AS user_bias,
    totals.*,
    item_interaction.freshness AS item_freshness, neighbor_interaction.freshness AS neighbor_freshness,
    item.fresh_users AS item_fresh_users, neighbor.fresh_users AS neighbor_fresh_users
FROM positive_interactions AS item_interaction
INNER JOIN positive_interactions AS neighbor_interaction
    ON
        item_interaction.user_key = neighbor_interaction.user_key
        AND item_interaction.item_key <> neighbor_interaction.item_key
INNER JOIN item_summary AS item ON item_interaction.item_key = item.item_key
INNER JOIN item_summary AS neighbor ON neighbor_interaction.item_key = neighbor.item_key
INNER JOIN user_summary ON item_interaction.user_key = user_summary.user_key
CROSS JOIN cf_model.totals('positive_interactions') AS totals;

COMMENT ON VIEW co_ratings IS
'One row per user and ordered pair of items with which the user has positive interactions, as of the last build. Every
similarity measure is a GROUP BY over this view.';
