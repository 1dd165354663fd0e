-- An id from a text column of numbers, with its spelling preserved. It is NULL if it matches the regex
-- `missing_pattern`.
--
-- Scientific notation is expanded only if no digit can have been lost. For example, R writes 100000 as 1e+05.
CREATE OR REPLACE MACRO cf_work.numeric_id(field_text, missing_pattern) AS
CASE
    WHEN contains(field_text, '+') THEN CASE
        WHEN regexp_full_match(field_text, '\d[eE]\+0\d')
            OR regexp_full_match(field_text, '\d\.\d{1,14}[eE]\+\d\d')
            AND length(field_text) - 6 >= try_cast(right(field_text, 2) AS INTEGER)
            THEN cf_work.float_text(try_cast(field_text AS DOUBLE))
        ELSE cf_work.clean_text(field_text)
    END
    WHEN field_text BETWEEN '0' AND ':' OR NOT regexp_full_match(cf_work.clean_text(field_text), missing_pattern)
        THEN cf_work.clean_text(field_text)
END;
