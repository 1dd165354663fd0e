-- One row per item, with its count of positive interactions under exponential time decay. `build` selects the
-- half-life.
--
-- An item signal reads `likes`, which has one row per item and age bucket, and returns a `strength` for each item.
CREATE OR REPLACE MACRO trend_signal(likes) AS TABLE
SELECT item_id, sum(users * pow(0.5, age / half_life)) AS strength
FROM query_table(likes)
GROUP BY item_id;

COMMENT ON MACRO TABLE trend_signal IS
'Items that are popular now. The strength is the item''s count of positive interactions, with exponential time decay.
Signal: needs=time.';
