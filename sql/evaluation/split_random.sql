-- One row per event. A pair is held out if its random number is in [`test_from`, `test_to`).
--
-- With `count_repeats`, each occasion of a pair has its own number. The folds of `kfold` are adjacent ranges.
CREATE OR REPLACE MACRO cf_work.split_random(
    event_rows, split_seed, test_from, test_to, count_repeats := FALSE
) AS TABLE
WITH randomized_events AS (
    SELECT *, cf_work.seeded_uniform(user_id, item_id || occasion, split_seed) AS random_value
    FROM cf_work.occasions(event_rows, count_repeats)
)

SELECT * EXCLUDE (random_value, occasion), random_value >= test_from AND random_value < test_to AS is_test
FROM randomized_events;
