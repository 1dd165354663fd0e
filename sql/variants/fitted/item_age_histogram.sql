-- One row per item and age bucket (`band`), with its count of positive interactions (`users`). An item signal reads
-- these rows as `likes`.
--
-- Each bucket is about 19% wider than the previous one, and `age` is its mean age in seconds before the end of the
-- data. `age` is NULL for an interaction without a timestamp or after that end. `buyers` counts the users who had the
-- --target event. Under --fit-for last, the rows are also split by `steps_back`, up to 20. It is otherwise 0.
CREATE OR REPLACE MACRO cf_model.item_age_histogram() AS TABLE
WITH interaction_ages AS (
    SELECT
        item_key, kinds,
        CASE WHEN last_at <= cf_model.now() THEN date_sub('second', last_at, cf_model.now()) END AS age_seconds,
        CASE
            WHEN cf_model.fit_for() = 'last' THEN least(dense_rank() OVER newest_first - 1, 20) ELSE 0
        END AS steps_back
    FROM cf_model.training_interactions()
    WINDOW newest_first AS (
        PARTITION BY user_key
        ORDER BY cf_model.step_time(last_at, arrival) DESC NULLS FIRST, cf_model.step_tie_breaker(last_at, arrival) DESC
    )
)

SELECT
    item_key, floor(4 * log2(age_seconds + 1))::SMALLINT AS band, steps_back, avg(age_seconds) AS age,
    count(*) AS users, sum(kinds & 1)::BIGINT AS buyers
FROM interaction_ages
GROUP BY item_key, band, steps_back;
