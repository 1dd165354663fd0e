-- One row per user and item, with the latest rating and the sum of the click weights.
--
-- If the latest event is negative feedback, such as a refund or a dislike, it cancels all earlier weight.
CREATE OR REPLACE MACRO cf_model.merge_events(unmerged_rows) AS TABLE
WITH deduplicated_events AS (
    -- Timestamped events that are equal in every column are duplicates. Events without a timestamp all count.
    SELECT user_key, item_key, rating, event, weight, happened_at, max(arrival) AS arrival
    FROM query_table(unmerged_rows)
    GROUP BY
        user_key, item_key, rating, event, weight, happened_at,
        CASE WHEN happened_at IS NULL THEN arrival END
)

SELECT
    user_key,
    item_key,
    CASE
        -- A rating without a timestamp replaces all ratings that were loaded before it.
        WHEN arg_max(last_at IS NULL, arrival) FILTER (WHERE rating IS NOT NULL) THEN arg_max(rating, arrival)
        ELSE arg_max(rating, (last_at, arrival)) FILTER (WHERE rating IS NOT NULL AND last_at IS NOT NULL)
    END AS rating,
    CASE
        WHEN arg_max(event_sign, (last_at, arrival)) < 0 AND sum(weight) > 0 THEN 0
        ELSE sum(weight)
    END AS weight,
    sum(events)::INTEGER AS events,
    max(last_at) AS last_at,
    max(arrival) AS arrival,
    bit_or(kinds) AS kinds
FROM cf_model.weighted_events('deduplicated_events')
GROUP BY user_key, item_key;
