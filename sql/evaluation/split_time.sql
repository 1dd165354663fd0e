-- One row per event before `test_end`. Events from `cutoff` on are held out. Events without a timestamp are used for
-- training.
CREATE OR REPLACE MACRO cf_work.split_time(event_rows, cutoff, test_end) AS TABLE
SELECT *, coalesce(happened_at >= cutoff, FALSE) AS is_test
FROM query_table(event_rows)
WHERE happened_at IS NULL OR happened_at < test_end;
