-- The timestamp at midnight of a date such as 2024/1/31, 31.01.24, 31-Jan-2024 or January 31st, 2024. It is NULL for
-- other text.
--
-- The three code points in the pattern are the Chinese characters for year, month and day.
CREATE OR REPLACE MACRO cf_work.parsed_day(day_text, day_order) AS
list_transform(
    [trim(regexp_replace(
        regexp_replace(day_text, '(\d)(st|nd|rd|th)', '\1'), '[-/., \x{5E74}\x{6708}\x{65E5}]+', ' ', 'g'
    ))],
    -- Two-digit years are tried first, because %Y would parse 24 as the year 24.
    lambda date_fields: CASE
        WHEN regexp_matches(date_fields, '^\d{4} ') THEN try_strptime(date_fields, ['%Y %m %d', '%Y %b %d', '%Y %B %d'])
        WHEN regexp_matches(date_fields, '[A-Za-z]') THEN try_strptime(date_fields, [
            '%d %b %y', '%d %B %y', '%b %d %y', '%B %d %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y'
        ])
        WHEN day_order = 'dmy' THEN try_strptime(date_fields, ['%d %m %y', '%d %m %Y'])
        WHEN day_order = 'mdy' THEN try_strptime(date_fields, ['%m %d %y', '%m %d %Y'])
    END
)[1];
