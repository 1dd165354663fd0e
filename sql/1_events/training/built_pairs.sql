-- One row per user and item, as of the build. Most pairs have a single event, and need no GROUP BY.
CREATE OR REPLACE MACRO cf_model.built_pairs() AS TABLE
SELECT * FROM cf_model.event_pairs('cf_model.built_events')
ANTI JOIN cf_model.merged_pairs USING (user_key, item_key)
UNION ALL
SELECT * FROM cf_model.merged_pairs;
