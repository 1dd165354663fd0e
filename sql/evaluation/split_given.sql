-- One row per event. The events of `held_out_rows` are the test set.
--
-- The log may also contain them, so a logged event of the same user, item and type is excluded from training unless it
-- is earlier. Without timestamps, it counts as earlier only with `count_repeats`.
CREATE OR REPLACE MACRO cf_work.split_given(event_rows, held_out_rows, count_repeats) AS TABLE
SELECT logged_event.*, FALSE AS is_test
FROM query_table(event_rows) AS logged_event
ANTI JOIN query_table(held_out_rows) AS test_event
    ON
        logged_event.user_id = test_event.user_id AND logged_event.item_id = test_event.item_id
        AND (logged_event.rating IS NULL) = (test_event.rating IS NULL)
        AND coalesce(logged_event.event = test_event.event, TRUE)
        AND coalesce(logged_event.happened_at >= test_event.happened_at, NOT count_repeats)
UNION ALL BY NAME
SELECT *, TRUE AS is_test FROM query_table(held_out_rows);
