-- One row per time bucket and each of its K most popular items. This is the neighbor table `time`, in which `query_key`
-- is a bucket index.
CREATE OR REPLACE MACRO cf_model.time_edges() AS TABLE
WITH bucket_item_counts AS (
    SELECT cf_model.time_bucket_index(last_at) AS query_key, item_key AS neighbor_key, count(*) AS support
    FROM cf_model.training_interactions()
    WHERE last_at <= cf_model.now()
    GROUP BY ALL
),

bucket_top_items AS (
    SELECT query_key, neighbor_key, support::DOUBLE AS similarity, support
    FROM bucket_item_counts
    INNER JOIN cf_model.members() ON neighbor_key = member_key
    QUALIFY row_number() OVER (PARTITION BY query_key ORDER BY support DESC, tie_rank) <= cf_model.k()
)

SELECT * FROM cf_model.normalize_similarities('bucket_top_items');
