-- One row per event that the model was built from, with its ids, except those of the users in `erased_ids`.
CREATE OR REPLACE MACRO cf_model.retained_events(erased_ids) AS TABLE
SELECT user_id, item_id, rating, event, weight, happened_at, arrival
FROM cf_model.built_events
INNER JOIN cf_model.user_keys USING (user_key)
INNER JOIN cf_model.item_keys USING (item_key)
WHERE user_id NOT IN (SELECT unnest(erased_ids));
