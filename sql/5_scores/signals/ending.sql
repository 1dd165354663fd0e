-- One row per item, with its positive interactions, each weighted by 0.7 for every later step of its user.
--
-- This is a trend that needs no timestamps, because each user's last step stands for the present.
CREATE OR REPLACE MACRO ending_signal(likes) AS TABLE
SELECT item_id, sum(users * pow(0.7, steps_back)) AS strength
FROM query_table(likes)
GROUP BY item_id;

COMMENT ON MACRO TABLE ending_signal IS
'Items that are popular at the end of users'' histories. An interaction counts 0.7 times less for each later step.
Signal: needs=order, offered=last.';
