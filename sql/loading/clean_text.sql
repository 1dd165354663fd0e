-- A field's text without surrounding spaces, tabs, no-break spaces and byte order marks. It is NULL if nothing remains.
CREATE OR REPLACE MACRO cf_work.clean_text(field_text) AS
CASE
    -- This fast path avoids a copy for the common field that starts and ends with a visible character.
    WHEN field_text BETWEEN '!' AND '~' AND NOT suffix(field_text, ' ') AND NOT suffix(field_text, chr(9))
        AND NOT suffix(field_text, chr(160)) THEN field_text
    ELSE nullif(trim(field_text, ' ' || chr(9) || chr(160) || chr(65279)), '')
END;
