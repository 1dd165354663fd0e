-- One row per selected candidate, with its new `rank` under the rules that depend on the rest of the list: the category
-- penalty, the group caps and the repeat quota.
CREATE OR REPLACE MACRO cf_model.rerank(candidate_rows, caps, penalty, repeat_slots, list_length) AS TABLE
WITH rerank_candidates AS MATERIALIZED (SELECT * FROM query_table(candidate_rows)),

rerank_item_groups AS MATERIALIZED (SELECT * FROM cf_model.with_groups(caps, penalty)),

rerank_positions AS (
    SELECT * FROM cf_model.apply_category_penalty('rerank_candidates', 'rerank_item_groups', penalty)
)

SELECT rerank_candidates.* EXCLUDE (rank), selection.rank
FROM cf_work.select_under_caps('rerank_positions', 'rerank_item_groups', repeat_slots, list_length) AS selection
INNER JOIN rerank_candidates USING (user_key, item_key);
