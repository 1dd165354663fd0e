-- One row per outcome event that follows an impression of its item for its user by at most `max_delay`, with the latest
-- such impression. The two may have the same timestamp.
--
-- `impression_rows` has the columns of `impressions`. Of simultaneous impressions, the first by name gets the event.
CREATE OR REPLACE MACRO cf_work.last_touch_events(impression_rows, max_delay) AS TABLE
WITH distinct_impression_times AS (
    SELECT user_id, item_id, shown_at, min({ 'experiment': experiment, 'variant': variant }) AS assignment
    FROM query_table(impression_rows)
    GROUP BY user_id, item_id, shown_at
)

SELECT outcome.*, shown_at, assignment['experiment'] AS experiment, assignment['variant'] AS variant
FROM cf_work.outcome_events() AS outcome
ASOF INNER JOIN distinct_impression_times AS impression
    ON outcome.user_id = impression.user_id AND outcome.item_id = impression.item_id AND clicked_at >= shown_at
WHERE clicked_at <= shown_at + max_delay::INTERVAL;
