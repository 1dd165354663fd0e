-- The minimum similarity or score that counts as positive. Smaller values are rounding error, and must not be ranked.
CREATE OR REPLACE MACRO cf_work.min_evidence() AS 1e-9::DOUBLE;
