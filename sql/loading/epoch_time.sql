-- The timestamp for a count of time units since 1970, or NULL.
--
-- If `unit_microseconds` is NULL, the unit is inferred from the count's magnitude, which is correct from 1973 to 5138.
CREATE OR REPLACE MACRO cf_work.epoch_time(epoch_count, unit_microseconds) AS
make_timestamp(try_cast(
    epoch_count * coalesce(unit_microseconds, CASE
        WHEN abs(epoch_count) < 1e11 THEN 1e6
        WHEN abs(epoch_count) < 1e14 THEN 1e3
        WHEN abs(epoch_count) < 1e17 THEN 1
        ELSE 1e-3
    END) AS BIGINT
));
