-- One row per user who currently has an event, with the user's key.
CREATE OR REPLACE MACRO cf_model.all_users() AS TABLE
WITH users_with_new_events AS (SELECT DISTINCT user_id FROM cf_work.events(after_load := cf_model.last_load_id()))

SELECT user_key, user_id FROM cf_model.user_keys
ANTI JOIN users_with_new_events USING (user_id)
WHERE cf_model.last_load_id() > 0
UNION ALL
SELECT user_key, user_id FROM cf_model.key_users('users_with_new_events');
