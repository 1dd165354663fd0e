-- One row per synthetic user of replay_steps and event of the real user that precedes the predicted event.
CREATE OR REPLACE MACRO cf_work.replay_events(step_rows, split_rows) AS TABLE
SELECT replay_step.user_id, prior_event.* EXCLUDE (user_id)
FROM query_table(step_rows) AS replay_step
INNER JOIN query_table(split_rows) AS prior_event ON replay_step.real_user_id = prior_event.user_id
WHERE NOT prior_event.is_test OR (prior_event.happened_at, prior_event.arrival) < (step_time, step_arrival);
