-- The UTC timestamp for a date with an optional time of day and offset, or NULL. The session's time zone must be UTC.
--
-- 01/02/2024 is parsed only if `day_order` is 'dmy' or 'mdy'.
CREATE OR REPLACE MACRO cf_work.parsed_time(field_text, day_order) AS
coalesce(
    CASE
        -- The TIMESTAMP cast is the fast path. It would drop an offset, so it is used only for formats without one.
        WHEN field_text LIKE '____-__-_____:__:__' OR field_text LIKE '____-__-_____:__:__Z'
            OR field_text LIKE '____-__-__' OR field_text LIKE '____-__-_____:__:__.___Z'
            THEN try_cast(field_text AS TIMESTAMP)
        -- This pattern excludes zone abbreviations, which the cast would misread. For example, it parses BST as
        -- Bangladesh.
        WHEN regexp_full_match(field_text, '\d{4}-\d\d-\d\d(?:[T ][-+\d:. ]*(?:Z|UTC)?)?')
            THEN try_cast(field_text AS TIMESTAMPTZ)::TIMESTAMP
    END,
    list_transform(
        [regexp_extract(
            regexp_replace(field_text, '[\pZ\t]+', ' ', 'g'),
            '(?i)^ ?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.*?)'
            || '(?:(?:T|:|,? |,? at )(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m\b)? ?(?:GMT|UTC)?'
            -- A zone's name may follow its offset, as in '+0200 CEST'.
            || '([-+][\d:]+ (?:[a-z]{3,4}|\(.*\))|\S*))? ?$',
            ['day', 'clock', 'meridiem', 'zone']
        )],
        lambda part: try_cast(
            strftime(cf_work.parsed_day(part['day'], day_order), '%Y-%m-%d ')
            || CASE
                WHEN part['clock'] = '' THEN '00:00:00'
                WHEN part['meridiem'] = '' THEN replace(part['clock'], ',', '.')
                ELSE strftime(
                    try_strptime(part['clock'] || part['meridiem'], ['%I:%M%p', '%I:%M:%S%p', '%I:%M:%S.%f%p']),
                    '%H:%M:%S.%f'
                )
            END
            || CASE
                WHEN part['zone'] = '' THEN ''
                ELSE regexp_replace(cf_work.normalize_zone(split_part(part['zone'], ' ', 1)), '^([A-Za-z]{2})', ' \1')
            END AS TIMESTAMPTZ
        )::TIMESTAMP
    )[1]
);
