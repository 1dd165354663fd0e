-- One row per model or baseline of the latest `evaluate` run that tested `model_settings` after the last load.
CREATE OR REPLACE MACRO cf_work.latest_evaluation(model_settings) AS TABLE
SELECT * FROM evaluations
WHERE run = (
    SELECT max(run) FROM evaluations
    WHERE settings = model_settings
        AND verdict IS NOT NULL
        AND evaluated_at >= coalesce((SELECT max(loaded_at) FROM cf_work.loads WHERE kind <> 'impressions'), '-infinity')
)
ORDER BY rowid;
