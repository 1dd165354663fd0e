-- One row per item of `item_scores` that was not removed from the catalog. A list without rules may contain these.
--
-- Only one branch of the UNION has rows, so nothing is sorted unless an item was removed.
CREATE OR REPLACE MACRO cf_model.available_items() AS TABLE
WITH removed_ids AS MATERIALIZED (SELECT * FROM cf_work.removed_items()),

remaining_scores AS (
    SELECT * FROM cf_model.item_scores
    ANTI JOIN removed_ids USING (item_id)
    WHERE EXISTS (SELECT 1 FROM removed_ids)
)

SELECT * FROM cf_model.item_scores WHERE NOT EXISTS (SELECT 1 FROM removed_ids)
UNION ALL
SELECT * FROM cf_work.renumber_popular_items('remaining_scores');
