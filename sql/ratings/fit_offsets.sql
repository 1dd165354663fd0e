-- One row per user or item with an offset (`expected`). The sum of a user's and an item's offsets is the baseline that
-- scoring subtracts from a rating.
--
-- There are no offsets under --scoring sum and mean. Under centered, they are the means of the compared side. Under
-- baseline, they are the biases, with the global mean added to the item's.
CREATE OR REPLACE MACRO cf_model.fit_offsets() AS TABLE
WITH offset_interactions AS (SELECT * FROM cf_model.similarity_input())

SELECT cf_model.by() AS side, item_key AS member_key, mean AS expected
FROM cf_work.item_stats('offset_interactions')
WHERE cf_model.scoring() = 'centered'
UNION ALL
SELECT
    side, member_key,
    bias + CASE side WHEN 'item' THEN (SELECT bias FROM cf_model.biases WHERE side = 'mean') ELSE 0 END
FROM cf_model.biases
WHERE cf_model.scoring() = 'baseline' AND side <> 'mean';
