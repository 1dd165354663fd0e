-- One row per item pair, with the TF-IDF cosine of the titles and categories. This measure reads no events.
--
-- Words have the role of users here (see word_features.sql). Their weights are L2-normalized, so the dot product is the
-- cosine.
--
-- A word that occurs in most of a large catalog would make the pair count quadratic. Each word therefore yields as
-- candidates only the items in which its weight is highest: `reach / total_items` of them, and at least 100. Every item
-- that contains the word remains a source.
CREATE OR REPLACE MACRO text_similarity(reach := 10000000) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(item_value * neighbor_value) AS similarity,
    count(*) AS support
FROM co_ratings
WHERE neighbor_step <= greatest(reach / total_items, 100)
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE text_similarity IS
'The TF-IDF cosine of titles and categories. support is the count of shared words.
Defaults: k=50, by=item.';
