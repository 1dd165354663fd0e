-- One row per pair that has events both up to `cutoff` and after it, merged from the former.
--
-- `pair_rows` has all pairs of `event_rows`. A fold's other train pairs are those rows that end by `cutoff`, unchanged.
CREATE OR REPLACE MACRO cf_model.split_pairs(event_rows, pair_rows, cutoff) AS TABLE
WITH later_repeated_pairs AS (
    SELECT user_key, item_key FROM query_table(pair_rows)
    SEMI JOIN cf_model.merged_pairs USING (user_key, item_key)
    WHERE last_at > cutoff
),

events_up_to_cutoff AS (
    SELECT * FROM query_table(event_rows)
    SEMI JOIN later_repeated_pairs USING (user_key, item_key)
    WHERE coalesce(happened_at <= cutoff, TRUE)
)

SELECT * FROM cf_model.merge_events('events_up_to_cutoff');
