-- One row per user and item of `holdout_rows` with a positive interaction or, under --target, with the target event.
--
-- A repeat is a pair that `known_rows` has too. `ideal_dcg` is the DCG of a perfect top 10 of the user's other items.
CREATE OR REPLACE MACRO cf_model.ground_truth(holdout_rows, known_rows) AS TABLE
WITH relevant_pairs AS (
    SELECT
        user_key, item_key,
        coalesce(known_pair.kinds & 1 = 1, FALSE) AS is_repeat,
        row_number() OVER (PARTITION BY user_key, is_repeat) AS ideal_rank
    FROM cf_model.with_interaction_values(holdout_rows) AS holdout_pair
    LEFT JOIN query_table(known_rows) AS known_pair USING (user_key, item_key)
    WHERE liked AND holdout_pair.kinds & 1 = 1
),

ideal_dcgs AS (
    SELECT user_key, round(sum(cf_work.dcg_discount(ideal_rank)), 9) AS ideal_dcg
    FROM relevant_pairs
    WHERE ideal_rank <= 10 AND NOT is_repeat
    GROUP BY user_key
)

SELECT user_key, item_key, is_repeat, ideal_dcg FROM relevant_pairs LEFT JOIN ideal_dcgs USING (user_key);
