-- One row per user and selected candidate, with its `rank`.
--
-- This is a greedy selection by ascending `selection_order`. A candidate is selected if it exceeds no cap of --max-per
-- and, if it is a repeat, fewer than `repeat_slots` repeats have been selected.
CREATE OR REPLACE MACRO cf_work.select_under_caps(candidate_rows, item_group_rows, repeat_slots, list_length) AS TABLE
WITH RECURSIVE pruned_candidates AS (
    -- Items with the same `cap_family` belong to the same groups, so only the first `tightest_cap` of them can be
    -- selected. If each item has one group, this pruning alone satisfies the caps.
    SELECT user_key, item_key, selection_order, is_repeat
    FROM query_table(candidate_rows)
    INNER JOIN query_table(item_group_rows) USING (item_key)
    QUALIFY
        row_number() OVER (PARTITION BY user_key, cap_family, is_repeat ORDER BY selection_order)
        <= least(tightest_cap, CASE WHEN is_repeat THEN repeat_slots END, list_length)
),

candidate_queue AS MATERIALIZED (
    SELECT
        user_key, item_key, is_repeat,
        row_number() OVER (PARTITION BY user_key ORDER BY selection_order) AS queue_index
    FROM pruned_candidates
),

-- A user whose first `list_length` candidates satisfy every constraint needs no recursion.
uncapped_lists AS (SELECT * FROM candidate_queue WHERE queue_index <= list_length),

users_over_cap AS (
    SELECT user_key
    FROM uncapped_lists
    INNER JOIN (
        SELECT item_key, unnest(capped_groups) AS group_key, unnest(group_caps) AS cap
        FROM query_table(item_group_rows)
    ) USING (item_key)
    GROUP BY user_key, group_key, cap
    HAVING count(*) > cap
),

-- This avoids a UNION, because under WITH RECURSIVE, DuckDB 1.4 would keep its duplicates.
constrained_users AS MATERIALIZED (
    SELECT user_key
    FROM uncapped_lists
    GROUP BY user_key
    HAVING count(*) FILTER (WHERE is_repeat) > repeat_slots
        OR user_key IN (SELECT user_key FROM users_over_cap)
),

constrained_candidates AS MATERIALIZED (
    SELECT
        user_key, item_key, queue_index,
        -- The repeat quota is one more group, with the key 0.
        CASE WHEN is_repeat THEN capped_groups || [0] ELSE capped_groups END AS candidate_groups,
        CASE WHEN is_repeat THEN group_caps || [repeat_slots::BIGINT] ELSE group_caps END AS candidate_caps
    FROM candidate_queue
    SEMI JOIN constrained_users USING (user_key)
    INNER JOIN query_table(item_group_rows) USING (item_key)
),

-- Each iteration examines the next `lookahead` candidates, and selects the first that is in no full group. If there is
-- none, the next iteration examines four times as many.
greedy_selection AS (
    SELECT
        user_key, 0::BIGINT AS rank, NULL::INTEGER AS item_key, 0::BIGINT AS queue_index, 3::BIGINT AS lookahead,
        []::INTEGER[] AS used_groups, []::INTEGER[] AS full_groups
    FROM constrained_users
    UNION ALL
    SELECT
        previous_step.user_key,
        previous_step.rank + (selected.queue_index IS NOT NULL)::BIGINT,
        selected.item_key,
        coalesce(selected.queue_index, previous_step.queue_index + lookahead),
        CASE
            WHEN selected.queue_index IS NULL THEN lookahead * 4
            ELSE greatest(3, 2 * (selected.queue_index - previous_step.queue_index))
        END,
        list_concat(used_groups, candidate_groups),
        list_concat(full_groups, list_filter(
            candidate_groups,
            lambda candidate_group: len(list_filter(used_groups, lambda used_group: used_group = candidate_group)) + 1
            >= candidate_caps[list_position(candidate_groups, candidate_group)]
        ))
    FROM (
        SELECT
            user_key,
            min(queue_index) FILTER (WHERE NOT list_has_any(candidate_groups, full_groups)) AS next_index
        FROM (
            SELECT user_key, full_groups, queue_index + unnest(range(1, lookahead + 1)) AS queue_index
            FROM greedy_selection
            WHERE rank < list_length
        )
        INNER JOIN constrained_candidates USING (user_key, queue_index)
        GROUP BY user_key
    ) AS next_selection
    INNER JOIN greedy_selection AS previous_step ON next_selection.user_key = previous_step.user_key
    LEFT JOIN constrained_candidates AS selected
        ON next_selection.user_key = selected.user_key AND next_selection.next_index = selected.queue_index
)

SELECT user_key, item_key, queue_index AS rank FROM uncapped_lists
ANTI JOIN constrained_users USING (user_key)
UNION ALL
SELECT user_key, item_key, rank FROM greedy_selection WHERE item_key IS NOT NULL;
