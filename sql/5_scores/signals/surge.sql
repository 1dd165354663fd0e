-- One row per item, with `trend` at a quarter of its half-life. This detects items whose popularity has just risen.
CREATE OR REPLACE MACRO surge_signal(likes) AS TABLE
WITH short_half_life_likes AS (SELECT item_id, users, age, half_life / 4 AS half_life FROM query_table(likes))

SELECT * FROM trend_signal('short_half_life_likes');

COMMENT ON MACRO TABLE surge_signal IS
'Items whose popularity is rising. This is the signal trend with a quarter of its half-life.
Signal: needs=time.';
