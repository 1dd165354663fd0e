-- One row per user and item with at least --min-neighbors contributions. `expected_rating` is the similarity-weighted
-- mean of the contributions, plus the user's and the item's offsets.
--
-- This formula implements --scoring mean, centered and baseline, which differ only in their offsets (see fit_offsets).
CREATE OR REPLACE MACRO cf_model.weighted_means(contribution_rows) AS TABLE
SELECT
    user_key,
    item_key,
    signal,
    user_offset + item_offset + sum(similarity * amount) / sum(similarity * recency) AS expected_rating,
    1 / sum(similarity * recency) AS scale
FROM query_table(contribution_rows)
GROUP BY user_key, item_key, signal, user_offset, item_offset
HAVING count(*) >= cf_model.min_neighbors();
