-- One row per event. A basket is held out whole if its random number is in [`test_from`, `test_to`).
--
-- This is the basket split of a log without timestamps. A log with timestamps uses split_time.
CREATE OR REPLACE MACRO cf_work.split_baskets(event_rows, split_seed, test_from, test_to) AS TABLE
WITH randomized_basket_events AS (
    SELECT *, cf_work.seeded_uniform(user_id, basket_id, split_seed) AS random_value FROM query_table(event_rows)
)

SELECT
    * EXCLUDE (random_value),
    basket_id IS NOT NULL AND random_value >= test_from AND random_value < test_to AS is_test
FROM randomized_basket_events;
