-- One row per item, with the count of users who had the --target event. `popularity` counts all positive event types.
CREATE OR REPLACE MACRO sales_signal(likes) AS TABLE
SELECT item_id, sum(buyers) AS strength
FROM query_table(likes)
GROUP BY item_id;

COMMENT ON MACRO TABLE sales_signal IS
'Items with many conversions, such as purchases. The strength is the count of users who had the target event.
Signal: needs=target.';
