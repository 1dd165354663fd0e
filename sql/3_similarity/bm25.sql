-- One row per item pair, with the dot product of the two items' BM25 vectors, as in the implicit library.
--
-- BM25 is a weighting from text retrieval. Here an item is a document, and its users are its terms. Each value is first
-- saturated: `k1` controls how quickly it saturates, and `b` how much an item with a large total is down-weighted. The
-- result is multiplied by the user's idf, which decreases with the user's item count.
CREATE OR REPLACE MACRO bm25_similarity(k1 := 1.2, b := 0.75) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(
        cf_work.saturate(item_value, item_total / (total_value / total_items), k1, b)
        * cf_work.saturate(neighbor_value, neighbor_total / (total_value / total_items), k1, b)
        * pow(cf_work.idf(total_items, user_items), 2)
    ) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id;

COMMENT ON MACRO TABLE bm25_similarity IS
'The dot product of BM25 vectors, with items as documents and users as terms.
Tune: k1=0.2..20, b=0..1.';
