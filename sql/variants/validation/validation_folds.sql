-- One row per validation fold, with its holdout period.
--
-- By default, the periods are the last 24%, 18%, 12% and 6% of the events, so the weights suit lists that are served
-- for a long time. With --horizon, they are the last four periods of that length or, if those have too few events, four
-- periods of 6% each. A horizon is ignored if its four periods would cover more than half of the events.
--
-- Only events after their user's first session count, unless there are fewer than 500. A burst of first-time visitors
-- or a bulk import therefore does not shift the periods.
CREATE OR REPLACE MACRO cf_model.validation_folds(event_rows, horizon) AS TABLE
WITH first_session_ends AS (
    SELECT user_key, min(coalesce(happened_at, TIMESTAMP '1000-01-01')) + cf_model.session_timeout() AS ends_at
    FROM query_table(event_rows)
    GROUP BY user_key
),

return_events AS MATERIALIZED (
    SELECT happened_at FROM query_table(event_rows)
    INNER JOIN first_session_ends USING (user_key)
    WHERE happened_at > ends_at AND happened_at < cf_model.now()
),

counted_events AS (
    SELECT happened_at FROM return_events WHERE (SELECT count(*) FROM return_events) >= 500
    UNION ALL
    SELECT happened_at FROM query_table(event_rows)
    WHERE happened_at IS NOT NULL AND (SELECT count(*) FROM return_events) < 500
),

cutoff_choices AS (
    SELECT
        quantile_disc(happened_at, [0.76, 0.82, 0.88, 0.94]) AS by_share,
        list_transform([4, 3, 2, 1], lambda back: cf_model.now() - back * horizon) AS by_horizon,
        count(*) FILTER (WHERE happened_at > cf_model.now() - 4 * horizon) AS horizon_event_count,
        horizon IS NOT NULL AND horizon_event_count <= count(*) / 2 AS is_short
    FROM counted_events
),

fold_cutoffs AS (
    SELECT DISTINCT
        is_short, unnest(CASE WHEN is_short AND horizon_event_count >= 2000 THEN by_horizon ELSE by_share END) AS starts_after
    FROM cutoff_choices
)

SELECT
    starts_after,
    coalesce(CASE WHEN is_short THEN lead(starts_after) OVER (ORDER BY starts_after) END, cf_model.now()) AS ends_at
FROM fold_cutoffs
WHERE starts_after < cf_model.now()
ORDER BY starts_after;
