-- A score under --boost, for an item that is treated as `multiplier` times as likely.
--
-- A fitted score is a log-odds, so the logarithm of `multiplier` is added to it. Any other positive score is
-- multiplied. A plain model's backfill score is negative, so it is divided: the item moves among the backfill items,
-- and stays below every positive score.
CREATE OR REPLACE MACRO cf_work.boosted(base_score, multiplier, is_log_odds) AS
CASE
    WHEN is_log_odds THEN base_score + ln(multiplier)
    WHEN base_score > 0 THEN base_score * multiplier
    ELSE base_score / multiplier
END;
