-- A user-independent term or score under --popularity-scale. A plain model's negated popularity rank is not scaled.
CREATE OR REPLACE MACRO cf_work.scale_popularity(item_value, scale_factor, is_log_odds) AS
CASE WHEN is_log_odds OR item_value >= 0 THEN item_value * scale_factor::DOUBLE ELSE item_value END;
