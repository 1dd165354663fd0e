-- One row, with the intra-list diversity: 1 minus the mean cosine between the category vectors of two items in a list,
-- averaged over the lists.
--
-- For n unit vectors, the cosines of all ordered pairs sum to the squared norm of the vectors' sum, minus n. This
-- avoids a join over all pairs.
CREATE OR REPLACE MACRO cf_work.diversity(list_rows) AS TABLE
WITH category_vectors AS (
    SELECT item_id, group_key, 1 / sqrt(count(*) OVER (PARTITION BY item_key)) AS component
    FROM cf_model.item_groups(map(), 1)
    INNER JOIN cf_model.item_keys USING (item_key)
),

category_sums AS (
    SELECT user_id, sum(component) AS component_sum, sum(component * component) AS squared_component_sum
    FROM query_table(list_rows)
    INNER JOIN category_vectors USING (item_id)
    GROUP BY user_id, group_key
),

list_norms AS (
    SELECT round(sum(squared_component_sum)) AS item_count, sum(component_sum * component_sum) AS squared_norm
    FROM category_sums
    GROUP BY user_id
)

SELECT avg(1 - (squared_norm - item_count) / (item_count * (item_count - 1))) AS diversity
FROM list_norms
WHERE item_count > 1;
