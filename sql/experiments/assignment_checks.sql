-- One row per variant that was shown or assigned, with the checks of the split of `experiment_user_rows`.
--
-- `assigned_variants` is the list that was given to assign_variant. If it is NULL, the shown variants are expected to
-- have equal shares. A sample ratio mismatch is a user count that a two-sided binomial z-test rejects at p < 0.001.
CREATE OR REPLACE MACRO cf_work.assignment_checks(experiment_user_rows, experiment_name, assigned_variants) AS TABLE
WITH observed_user_counts AS (
    SELECT
        variant, count(*) AS users, count(*) FILTER (WHERE is_mixed) AS mixed_users,
        sum((variant <> main.assign_variant(user_id, experiment_name, assigned_variants::VARCHAR[]))::INTEGER)::BIGINT
            AS misassigned_users
    FROM query_table(experiment_user_rows)
    GROUP BY variant
),

expected_variant_shares AS (
    SELECT variant, count(*) / sum(count(*)) OVER () AS expected_share
    FROM (
        SELECT unnest(assigned_variants::VARCHAR[]) AS variant
        UNION ALL
        SELECT variant FROM observed_user_counts WHERE assigned_variants IS NULL
    )
    GROUP BY variant
),

variant_user_counts AS (
    SELECT
        variant, coalesce(users, 0) AS users, coalesce(mixed_users, 0) AS mixed_users, misassigned_users,
        coalesce(expected_share, 0) AS expected_share,
        coalesce(expected_share, 0) * sum(users) OVER () AS expected_users
    FROM observed_user_counts
    FULL JOIN expected_variant_shares USING (variant)
)

SELECT
    variant, users, expected_users,
    abs(users - expected_users) > 3.29 * sqrt(expected_users * (1 - expected_share)) AS has_ratio_mismatch,
    mixed_users, misassigned_users
FROM variant_user_counts
WHERE expected_users IS NOT NULL;
