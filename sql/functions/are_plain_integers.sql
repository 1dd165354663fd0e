-- An aggregate: whether every id is unchanged by a round trip through BIGINT. '007' is not the integer 7.
CREATE OR REPLACE MACRO cf_work.are_plain_integers(id_text) AS
coalesce(bool_and(coalesce(try_cast(id_text AS BIGINT)::VARCHAR = id_text, FALSE)), TRUE);
