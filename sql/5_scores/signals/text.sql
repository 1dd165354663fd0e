-- One row per history item, with a uniform weight. The neighbor table holds items with a similar title and categories.
--
-- The fit tries this signal only under --signal text.
CREATE OR REPLACE MACRO text_signal(history) AS TABLE
SELECT * FROM neighbors_signal(history);

COMMENT ON MACRO TABLE text_signal IS
'Items with titles and categories like the user''s items. Every positive interaction has equal weight, and the
neighbors come from text_similarity.
Signal: through=text, offered=asked.';
