-- One row per requested user who is a candidate for an item's audience: the user has a positive interaction, and no
-- negative one with this item.
--
-- `activity` is the user's count of positive interactions under exponential time decay. The half-life is the mean age
-- of the events in the log.
CREATE OR REPLACE MACRO cf_model.audience_candidates(requested_rows, requested_item_id) AS TABLE
WITH decay_parameters AS (
    SELECT
        epoch(coalesce(cf_model.now(), max(happened_at))) AS end_epoch,
        greatest(end_epoch - avg(epoch(happened_at)::BIGINT), 1) AS half_life
    FROM cf_model.built_events
    WHERE (happened_at > cf_model.now()) IS NOT TRUE
),

audience_item AS (
    SELECT item_key AS audience_item_key FROM cf_model.item_keys WHERE item_id = cf_work.as_id(requested_item_id)
)

SELECT
    user_key,
    audience_item_key AS item_key,
    -- The exponent is limited to 100, so that a very old interaction does not underflow to 0.
    sum(pow(0.5, least(greatest(end_epoch - epoch(last_at), 0) / half_life, 100)) * liked::INTEGER) AS activity,
    bool_or(history_item.item_key = audience_item_key AND is_seen) AS has_seen_item
FROM cf_model.histories(requested_rows) AS history_item, decay_parameters, audience_item
GROUP BY user_key, audience_item_key
HAVING activity > 0 AND NOT bool_or(history_item.item_key = audience_item_key AND NOT liked);
