-- One row per regression weight that a signal uses: the positive ones among the larger half of each item's K weights.
--
-- The smaller half would slow every list without improving it.
CREATE OR REPLACE MACRO cf_model.top_positive_weights(scaled_rows) AS TABLE
SELECT * FROM query_table(scaled_rows)
WHERE similarity > 0
QUALIFY row_number() OVER (PARTITION BY query_key ORDER BY similarity DESC, neighbor_key) <= (cf_model.k() + 1) // 2;
