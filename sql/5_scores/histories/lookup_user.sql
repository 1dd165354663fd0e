-- One row with a user's id and key. A user who is unknown to the build gets the key -1.
CREATE OR REPLACE MACRO cf_model.lookup_user(requested_user_id) AS TABLE
SELECT coalesce(max(known_user.user_key), -1) AS user_key, cf_work.as_id(requested_user_id) AS user_id
FROM cf_model.user_keys AS known_user
WHERE known_user.user_id = cf_work.as_id(requested_user_id);
