-- One row per item or user to predict for (`target_key`) and each of its neighbors with a positive similarity.
CREATE OR REPLACE MACRO cf_model.rating_edges() AS TABLE
SELECT
    CASE cf_model.by() WHEN 'item' THEN edge.item_key ELSE edge.source_key END AS target_key,
    CASE cf_model.by() WHEN 'item' THEN edge.source_key ELSE edge.item_key END AS source_key,
    similarity
FROM cf_model.neighbor_edges() AS edge
WHERE similarity > 0;
