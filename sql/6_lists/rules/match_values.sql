-- One row per value of a --match, cast to the type of its column in `items` and back to text, so that equal values have
-- equal text.
--
-- `requested_values` is separated by |. A value that is invalid for the type raises an error. `nearest_value` has the
-- column's type, and `rounding_sign` is the sign of `nearest_value` minus the requested value. For a number beyond the
-- type's range, `nearest_value` is NULL, and `rounding_sign` holds for every value of the type.
CREATE OR REPLACE MACRO cf_work.match_values(matched_column, requested_values) AS TABLE
WITH column_info AS (SELECT any_value(COLUMNS([matched_column])) AS typed_null FROM items WHERE FALSE),

split_values AS (
    SELECT
        typed_null, typeof(typed_null) AS column_type,
        trim(unnest(string_split(requested_values, '|'))) AS input_text
    FROM column_info
),

-- A cast to TIMESTAMP drops the time zone, so a time that has one is converted to UTC first.
normalized_values AS (
    SELECT
        *,
        column_type IN ('DATE', 'TIMESTAMP', 'TIMESTAMP_S', 'TIMESTAMP_MS', 'TIMESTAMP_NS') AS is_time,
        regexp_matches(column_type, '^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\))$') AS is_exact_number,
        CASE
            WHEN is_time AND regexp_matches(input_text, ':\d\d(\.\d+)? *[-+A-Za-z]')
                THEN try(make_timestamp(epoch_us(input_text::TIMESTAMPTZ)))::VARCHAR
            ELSE input_text
        END AS normalized_text
    FROM split_values
),

converted_values AS (
    SELECT
        *,
        CASE
            WHEN column_type = 'VARCHAR' OR column_type LIKE 'ENUM(%)' THEN input_text
            ELSE try(cast_to_type(normalized_text, typed_null))::VARCHAR
        END AS canonical_text
    FROM normalized_values
),

rounded_values AS (
    SELECT
        *,
        CASE
            WHEN is_exact_number
                THEN sign(coalesce(try_cast(canonical_text AS DOUBLE), 0) - try_cast(input_text AS DOUBLE))
            WHEN is_time
                THEN (try_cast(canonical_text AS TIMESTAMP) > try_cast(normalized_text AS TIMESTAMP))::INTEGER
                - (try_cast(canonical_text AS TIMESTAMP) < try_cast(normalized_text AS TIMESTAMP))::INTEGER
        END AS rounding_sign
    FROM converted_values
)

-- A value that the cast rounded, such as 1.5 for an INTEGER or a time of day for a DATE, matches no item.
SELECT
    CASE
        WHEN rounding_sign <> 0 THEN NULL
        WHEN canonical_text IS NULL THEN error(format(
            'match requires a value of type {} for the column ''{}''; got ''{}''.',
            column_type, matched_column, input_text
        ))
        ELSE canonical_text
    END AS match_value,
    try(cast_to_type(canonical_text, typed_null)) AS nearest_value,
    coalesce(rounding_sign, 0) AS rounding_sign,
    column_type
FROM rounded_values;
