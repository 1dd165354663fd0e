-- The UTC offset for a time zone abbreviation.
--
-- It is NULL for an abbreviation that is unknown or ambiguous, such as AST, CST and IST. An offset is padded to a
-- two-digit hour, and a name such as 'Europe/London' is unchanged.
CREATE OR REPLACE MACRO cf_work.normalize_zone(zone_text) AS
coalesce(
    map {
        'UTC': '+00:00', 'GMT': '+00:00', 'WET': '+00:00', 'WEST': '+01:00', 'BST': '+01:00',
        'CET': '+01:00', 'CEST': '+02:00', 'MEZ': '+01:00', 'MESZ': '+02:00', 'EET': '+02:00', 'EEST': '+03:00',
        'MSK': '+03:00', 'WAT': '+01:00', 'CAT': '+02:00', 'SAST': '+02:00', 'EAT': '+03:00', 'IDT': '+03:00',
        'PKT': '+05:00', 'ICT': '+07:00', 'WIB': '+07:00', 'WITA': '+08:00', 'WIT': '+09:00',
        'HKT': '+08:00', 'SGT': '+08:00', 'JST': '+09:00', 'KST': '+09:00',
        'AWST': '+08:00', 'ACST': '+09:30', 'ACDT': '+10:30', 'AEST': '+10:00', 'AEDT': '+11:00',
        'NZST': '+12:00', 'NZDT': '+13:00', 'BRT': '-03:00', 'ART': '-03:00',
        'NST': '-03:30', 'NDT': '-02:30', 'ADT': '-03:00', 'EST': '-05:00', 'EDT': '-04:00', 'CDT': '-05:00',
        'MST': '-07:00', 'MDT': '-06:00', 'PST': '-08:00', 'PDT': '-07:00',
        'AKST': '-09:00', 'AKDT': '-08:00', 'HST': '-10:00', 'HDT': '-09:00'
    }[upper(zone_text)],
    CASE
        WHEN NOT regexp_full_match(zone_text, '[A-Za-z]{3,4}') THEN regexp_replace(zone_text, '^([-+])(\d)\b', '\10\2')
    END
);
