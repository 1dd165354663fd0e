-- One row per trial and case, with its ndcg@10. `hit_rows` has the `rank` of each hit in a top 10.
CREATE OR REPLACE MACRO cf_model.case_ndcgs(case_rows, hit_rows, trial_count) AS TABLE
WITH case_dcgs AS (SELECT trial, case_index, sum(cf_work.dcg_discount(rank)) AS dcg FROM query_table(hit_rows) GROUP BY ALL)

SELECT trial, case_index, user_key, coalesce(dcg, 0) / ideal_dcg AS ndcg
FROM range(trial_count) AS trials (trial)
CROSS JOIN query_table(case_rows)
LEFT JOIN case_dcgs USING (trial, case_index)
WHERE ideal_dcg > 0;
