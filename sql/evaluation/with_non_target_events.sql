-- One row per event, where `split_rows` holds the split --target events and `other_rows` all other events.
--
-- The other events are used for training. With `truncate_at_test`, for a split that holds out each user's last target
-- event, a user's events from that time on are dropped.
CREATE OR REPLACE MACRO cf_work.with_non_target_events(split_rows, other_rows, truncate_at_test) AS TABLE
SELECT * FROM query_table(split_rows)
UNION ALL BY NAME
SELECT other_event.*, FALSE AS is_test
FROM query_table(other_rows) AS other_event
ANTI JOIN (SELECT * FROM query_table(split_rows) WHERE is_test AND truncate_at_test) AS test_event
    ON other_event.user_id = test_event.user_id AND other_event.happened_at >= test_event.happened_at;
