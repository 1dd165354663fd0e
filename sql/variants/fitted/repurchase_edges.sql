-- One row per item, with an edge to itself whose weight is the smoothed share of its events that are repeats. This is
-- the neighbor table `repurchase`.
CREATE OR REPLACE MACRO cf_model.repurchase_edges() AS TABLE
SELECT
    item_key AS query_key, item_key AS neighbor_key,
    ((sum(events) - count(*) + 1) / (sum(events) + 5))::FLOAT AS similarity, count(*) AS support
FROM cf_model.training_interactions()
GROUP BY item_key;
