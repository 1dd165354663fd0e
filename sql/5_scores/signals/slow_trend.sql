-- One row per item, with `trend` at four times its half-life. The weights of the three trends blend their half-lives.
CREATE OR REPLACE MACRO slow_trend_signal(likes) AS TABLE
WITH long_half_life_likes AS (SELECT item_id, users, age, half_life * 4 AS half_life FROM query_table(likes))

SELECT * FROM trend_signal('long_half_life_likes');

COMMENT ON MACRO TABLE slow_trend_signal IS
'Items that have been popular for a while. This is the signal trend with four times its half-life.
Signal: needs=time.';
