-- The term frequency saturation of BM25, with the parameters k1 (`bm25_k1`) and b (`bm25_b`).
--
-- `relative_length` is the document's length divided by the mean length. A longer document gets a lower result.
CREATE OR REPLACE MACRO cf_work.saturate(term_frequency, relative_length, bm25_k1, bm25_b) AS
term_frequency * (bm25_k1 + 1) / (bm25_k1 * (1 - bm25_b + bm25_b * relative_length) + term_frequency);
