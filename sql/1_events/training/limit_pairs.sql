-- One row per user-item pair that is inside the training window and among its user's latest --max-user-items.
--
-- A user with n items contributes about n * n item pairs, so without this limit a crawler would dominate the model.
CREATE OR REPLACE MACRO cf_model.limit_pairs() AS TABLE
WITH windowed_pairs AS (
    SELECT * FROM cf_model.pairs_between(
        'cf_model.built_events', cf_model.now() - cf_model.train_window(), cf_model.as_of(), TRUE
    )
),

users_over_limit AS (SELECT user_key FROM cf_model.user_keys WHERE events > cf_model.max_user_items())

SELECT * FROM windowed_pairs ANTI JOIN users_over_limit USING (user_key)
UNION ALL
SELECT * FROM windowed_pairs SEMI JOIN users_over_limit USING (user_key)
QUALIFY
    row_number() OVER (PARTITION BY user_key ORDER BY last_at DESC NULLS FIRST, arrival DESC)
    <= cf_model.max_user_items();
