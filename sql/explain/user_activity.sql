-- One row per bucket of a histogram of users by event count: 1, 2 to 3, 4 to 7, and so on.
CREATE OR REPLACE MACRO cf_model.user_activity() AS TABLE
SELECT pow(2, floor(log2(events)))::BIGINT AS min_event_count, count(*) AS users
FROM cf_model.user_keys
GROUP BY min_event_count
ORDER BY min_event_count;
