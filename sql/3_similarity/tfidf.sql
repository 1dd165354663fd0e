-- One row per item pair, with the cosine of the two items' TF-IDF vectors, as in the implicit library.
--
-- TF-IDF is a weighting from text retrieval. Here an item is a document, and its users are its terms. Each value is
-- replaced by its square root times the user's idf, which decreases with the user's item count.
CREATE OR REPLACE MACRO tfidf_similarity() AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(sqrt(item_value) * sqrt(neighbor_value) * pow(cf_work.idf(total_items, user_items), 2))
    / (item_idf_norm * neighbor_idf_norm) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, item_idf_norm, neighbor_idf_norm;

COMMENT ON MACRO TABLE tfidf_similarity IS
'The cosine of TF-IDF vectors, with items as documents and users as terms.';
