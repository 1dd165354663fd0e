-- One row per user, with the sample weight of their squared error. Active users have lower weights, and the mean is 1.
CREATE OR REPLACE MACRO cf_work.refit_users(interaction_rows, damping) AS TABLE
SELECT user_key, pow(items, -damping) / avg(pow(items, -damping)) OVER () AS sample_weight
FROM cf_work.user_stats(interaction_rows);
