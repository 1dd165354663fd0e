-- The part of a signal's term that one neighbor contributes. `term_scale` is the column `scale` of `terms`.
CREATE OR REPLACE MACRO cf_work.contribution(neighbor_similarity, history_weight, term_scale) AS
neighbor_similarity * history_weight * term_scale;
