-- One row per item, with its all-time count of positive interactions.
--
-- In a model with `trend`, this signal's weight is usually negative. Popular items are neighbors of most history items,
-- and the negative weight corrects that bias.
CREATE OR REPLACE MACRO popularity_signal(likes) AS TABLE
SELECT item_id, sum(users) AS strength
FROM query_table(likes)
GROUP BY item_id;

COMMENT ON MACRO TABLE popularity_signal IS
'Items that are popular over all time. The strength is the item''s count of positive interactions.
Signal: weight=any.';
