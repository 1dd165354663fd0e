-- One row: the bound of a --match with <, <=, > or >=, as `nearest_value` and `rounding_sign` of match_values.
--
-- Several values raise an error. So does a value without a position in the type's order, such as a non-member of an ENUM.
CREATE OR REPLACE MACRO cf_work.match_bound(matched_column, requested_bound) AS TABLE
SELECT nearest_value, rounding_sign
FROM cf_work.match_values(matched_column, requested_bound)
WHERE CASE
    WHEN contains(requested_bound, '|') OR (nearest_value IS NULL AND rounding_sign = 0) THEN error(format(
        'A comparison in match requires one value of type {} for the column ''{}''; got ''{}''.',
        column_type, matched_column, requested_bound
    ))
    ELSE TRUE
END;
