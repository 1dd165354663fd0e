-- One row per event that the fit may read. A large log is sampled by user, and users with over 10,000 events are
-- excluded.
--
-- Impressions are also excluded, because they would shift the holdout periods.
CREATE OR REPLACE MACRO cf_model.sample_events(most_events) AS TABLE
WITH sampled AS (
    SELECT user_key FROM cf_model.user_keys
    WHERE events <= 10000
        AND cf_work.seeded_uniform(user_id, 'fit', 0) < most_events / (SELECT sum(events) FROM cf_model.user_keys)
)

SELECT * FROM cf_model.built_events
SEMI JOIN sampled USING (user_key)
WHERE cf_model.event_sign(event) <> 0
    AND coalesce(happened_at <= cf_model.now(), TRUE) AND coalesce(happened_at > cf_model.now() - cf_model.train_window(), TRUE);
