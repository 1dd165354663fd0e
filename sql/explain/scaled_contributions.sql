-- One row per neighbor contribution to a user-item pair of `pair_rows`, with the part of the score that it accounts
-- for.
CREATE OR REPLACE MACRO cf_model.scaled_contributions(requested_rows, history_rows, pair_rows) AS TABLE
WITH unscaled_contributions AS MATERIALIZED (
    SELECT * FROM cf_model.pair_contributions(requested_rows, history_rows, pair_rows)
)

SELECT
    user_key, item_key, signal, term, source_key,
    member_id AS source_id,
    CASE cf_model.by() WHEN 'item' THEN items.title END AS source_title,
    member.tie_rank, similarity, support,
    cf_work.contribution(similarity, amount, scale) AS contribution
FROM unscaled_contributions
INNER JOIN cf_model.terms('unscaled_contributions') USING (user_key, item_key, signal)
INNER JOIN cf_model.members() AS member ON source_key = member_key
LEFT JOIN items ON member_id = items.item_id;
