-- The index of the time bucket that contains `event_time`, counted back from the end of the data.
--
-- A new event is in bucket 0. Bucket indexes replace item keys in a neighbor table, so they are below the item count.
CREATE OR REPLACE MACRO cf_model.time_bucket_index(event_time) AS
least(
    greatest(floor((epoch(cf_model.now()) - epoch(event_time)) / nullif(cf_model.bucket_seconds(), 0)), 0),
    cf_model.item_count() - 1
)::INTEGER;
