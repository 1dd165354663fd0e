-- One row, with the trend's half-life: the geometric mean of the candidates, weighted by how well their top 10 scores
-- over all folds. A candidate that scores 1% less has 1/e of the weight, so a little more data moves the result little.
--
-- The candidates are the log's `span` divided by powers of 2. Each score is smoothed with those of the adjacent
-- half-lives, because an isolated peak is mostly noise.
CREATE OR REPLACE MACRO cf_model.blend_half_lives(histogram_rows, truth_rows, span) AS TABLE
WITH halved_spans AS (
    SELECT halvings, span / pow(2, halvings) AS half_life FROM range(21) AS steps (halvings) WHERE half_life >= 60
),

-- A half-life is a candidate only if the latest interval of that length has 100 positive interactions per fold on
-- average.
candidate_half_lives AS (
    SELECT halvings, half_life
    FROM halved_spans, (
        SELECT fold, max(age) AS max_age, sum(users) AS users FROM query_table(histogram_rows) GROUP BY fold, band
    )
    GROUP BY halvings, half_life
    HAVING halvings = 0 OR sum(users) FILTER (WHERE max_age <= half_life) >= 100 * count(DISTINCT fold)
),

-- Only items that were among the 100 most popular of some age bucket are candidates for the top 10.
candidate_items AS (
    SELECT DISTINCT fold, item_key
    FROM (
        SELECT fold, unnest(arg_max(item_key, (users << 32) - item_key, 100)) AS item_key
        FROM query_table(histogram_rows)
        GROUP BY fold, band
    )
),

-- `item_id` packs the fold, the candidate and the item into one integer, because trend_signal groups by it alone.
candidate_histograms AS (
    SELECT ((fold * 32 + halvings) << 32) + item_key AS item_id, users, age, half_life
    FROM query_table(histogram_rows)
    SEMI JOIN candidate_items USING (fold, item_key)
    CROSS JOIN candidate_half_lives
),

top_items AS (
    SELECT
        item_id >> 37 AS fold, (item_id >> 32) % 32 AS halvings, item_id % (1::BIGINT << 32) AS item_key,
        row_number() OVER (PARTITION BY item_id >> 32 ORDER BY strength::FLOAT DESC, item_id) AS rank
    FROM trend_signal('candidate_histograms')
    WHERE strength::FLOAT > 0
    QUALIFY rank <= 10
),

item_gains AS (SELECT fold, item_key, sum(1 / ideal_dcg) AS gain FROM query_table(truth_rows) WHERE NOT is_repeat GROUP BY ALL),

ndcg_totals AS (
    SELECT half_life, coalesce(sum(cf_work.dcg_discount(rank) * gain), 0) AS total
    FROM candidate_half_lives
    LEFT JOIN top_items USING (halvings)
    LEFT JOIN item_gains USING (fold, item_key)
    GROUP BY half_life
),

smoothed_totals AS (
    SELECT half_life, (2 * total + lag(total, 1, total) OVER by_length + lead(total, 1, total) OVER by_length)::FLOAT AS total
    FROM ndcg_totals
    WINDOW by_length AS (ORDER BY half_life)
),

weighted_half_lives AS (
    SELECT half_life, exp(100 * (total / greatest(max(total) OVER (), 1e-9) - 1)) AS weight FROM smoothed_totals
)

SELECT round(exp(sum(weight * ln(half_life) ORDER BY half_life) / sum(weight ORDER BY half_life))) AS seconds
FROM weighted_half_lives;
