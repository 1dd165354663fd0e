-- One row per item and candidate for `similar`: its collaborative neighbors, followed by its other text neighbors.
--
-- A text cosine is not comparable with a collaborative similarity, so a text neighbor's `score` is its negated rank, as
-- in the backfill.
CREATE OR REPLACE MACRO cf_model.similar_candidates(neighbor_rows, text_rows) AS TABLE
WITH collaborative_candidates AS (SELECT *, similarity AS score FROM query_table(neighbor_rows)),

collaborative_and_text_candidates AS (
    SELECT * FROM collaborative_candidates
    UNION ALL BY NAME
    SELECT
        * EXCLUDE (is_new, rank),
        cf_model.k() + text_neighbor.rank AS rank,
        -text_neighbor.rank::FLOAT AS score
    FROM query_table(text_rows) AS text_neighbor
    ANTI JOIN collaborative_candidates USING (query_key, neighbor_key)
)

SELECT * FROM query_table(
    CASE WHEN cf_model.has_text() THEN 'collaborative_and_text_candidates' ELSE 'collaborative_candidates' END
);
