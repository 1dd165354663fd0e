-- One row per user and item, from the events of `built_rows` with `span_start` < `happened_at` <= `span_end`.
--
-- A NULL bound is open. An event without a timestamp is included only if `include_untimed` is true.
CREATE OR REPLACE MACRO cf_model.pairs_between(built_rows, span_start, span_end, include_untimed) AS TABLE
WITH events_in_span AS NOT MATERIALIZED (
    SELECT * FROM query_table(built_rows)
    WHERE coalesce(
        happened_at > coalesce(span_start, '-infinity'::TIMESTAMP)
        AND happened_at <= coalesce(span_end, 'infinity'::TIMESTAMP),
        include_untimed
    )
),

multi_event_rows AS (SELECT * FROM events_in_span SEMI JOIN cf_model.merged_pairs USING (user_key, item_key))

SELECT * FROM cf_model.event_pairs('events_in_span')
ANTI JOIN cf_model.merged_pairs USING (user_key, item_key)
UNION ALL
SELECT * FROM cf_model.merge_events('multi_event_rows');
