-- One row per regression weight, scaled by the popularity of its source item and of its candidate.
CREATE OR REPLACE MACRO cf_model.scale_weights(weight_rows, source_power, target_power) AS TABLE
WITH regression_interactions AS NOT MATERIALIZED (SELECT * FROM cf_model.similarity_input()),

item_user_counts AS MATERIALIZED (SELECT item_key, users FROM cf_work.item_stats('regression_interactions'))

SELECT
    query_key, neighbor_key,
    (similarity * pow(source_item.users, source_power) * pow(candidate.users, -target_power))::FLOAT AS similarity,
    support
FROM query_table(weight_rows)
INNER JOIN item_user_counts AS source_item
    ON source_item.item_key = CASE WHEN cf_model.is_top_k_per_source() THEN query_key ELSE neighbor_key END
INNER JOIN item_user_counts AS candidate
    ON candidate.item_key = CASE WHEN cf_model.is_top_k_per_source() THEN neighbor_key ELSE query_key END;
