-- The number in a field with any common decimal and thousands separators, or NULL.
--
-- 3,5 and 1.234,5 and 1 234.5 are unambiguous. 1,234 and 1.234 depend on `decimal_mark`, which is '.' or ',' if it is
-- known, '' to accept only the point, and '?' to accept neither.
CREATE OR REPLACE MACRO cf_work.parsed_number(field_text, decimal_mark) AS
coalesce(
    CASE WHEN decimal_mark IN ('.', '') OR NOT contains(field_text, '.') THEN try_cast(field_text AS DOUBLE) END,
    list_transform(
        -- This removes spaces and apostrophes between thousands, and replaces the Unicode minus sign with a hyphen.
        [regexp_replace(replace(cf_work.clean_text(field_text), chr(8722), '-'), '[\pZ''\x{2019}](\d{3})', '\1', 'g')],
        lambda number_text: try_cast(CASE
            WHEN regexp_full_match(number_text, '[-+]?[1-9]\d{0,2}[.,]\d{3}') THEN CASE
                WHEN decimal_mark <> '' AND contains(number_text, decimal_mark)
                    THEN replace(number_text, ',', '.')
                WHEN decimal_mark IN ('.', ',') THEN translate(number_text, '.,', '')
            END
            WHEN regexp_full_match(number_text, '[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?')
                THEN replace(number_text, ',', '')
            WHEN regexp_full_match(number_text, '[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?')
                THEN translate(number_text, ',.', '.')
            ELSE replace(number_text, ',', '.')
        END AS DOUBLE)
    )[1]
);
