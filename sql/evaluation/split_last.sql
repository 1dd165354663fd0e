-- One row per event. The item that a user started last is held out with all its events, unless it is their only item.
--
-- With `count_repeats`, a return to an item is a new start, and the earlier events of that item are used for training.
CREATE OR REPLACE MACRO cf_work.split_last(event_rows, count_repeats := FALSE) AS TABLE
WITH events_with_occasion AS NOT MATERIALIZED (SELECT * FROM cf_work.occasions(event_rows, count_repeats)),

occasion_starts AS (
    SELECT user_id, item_id, occasion, min((coalesce(happened_at, 'infinity'), arrival)) AS start_key
    FROM events_with_occasion
    GROUP BY user_id, item_id, occasion
),

last_occasions AS (
    SELECT user_id, arg_max((item_id, occasion), start_key) AS last_occasion
    FROM occasion_starts
    GROUP BY user_id
    HAVING count(*) > 1
)

SELECT events_with_occasion.* EXCLUDE (occasion), coalesce((item_id, occasion) = last_occasion, FALSE) AS is_test
FROM events_with_occasion
LEFT JOIN last_occasions USING (user_id);
