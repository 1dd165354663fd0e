-- A float as an id. 17850.0 becomes '17850', because one missing value turns an integer column into floats.
CREATE OR REPLACE MACRO cf_work.float_text(field_number) AS
CASE
    WHEN isnan(field_number) THEN NULL
    WHEN field_number = trunc(field_number) AND abs(field_number) < 1e18 THEN field_number::BIGINT::VARCHAR
    ELSE field_number::VARCHAR
END;
