-- `observed` minus `center`, or exactly 0 where that difference is floating-point error. A correlation is
-- scale-invariant, so it would turn an error of 1e-16 into a similarity. The tolerance is relative to `magnitude`,
-- the largest absolute value in the data, because a `center` near 0 carries the error of the values behind it.
CREATE OR REPLACE MACRO cf_work.deviation(observed, center, magnitude) AS
(observed - center) * (abs(observed - center) > 1e-12 * magnitude)::DOUBLE;
