-- An id in its stored form. A NULL turns an integer column of a data frame into floats, so the number 2.0 is the id
-- '2'.
CREATE OR REPLACE MACRO cf_work.as_id(raw_id) AS
CASE
    WHEN typeof(raw_id) IN ('FLOAT', 'DOUBLE') OR typeof(raw_id) LIKE 'DECIMAL%'
        THEN regexp_replace(raw_id::VARCHAR, '\.0+$|(\.\d*[1-9])0+$', '\1')
    ELSE raw_id::VARCHAR
END;
