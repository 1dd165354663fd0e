-- The variant of a user in an experiment. The first 32 bits of an MD5 digest select an element of `variants`.
--
-- MD5 is stable across DuckDB versions, and a web server in any language can compute the same assignment. The digest
-- includes the experiment's name, so assignments in different experiments are independent.
CREATE OR REPLACE MACRO assign_variant(user_id, experiment, variants) AS
list_extract(
    variants,
    1 + ('0x' || left(md5(experiment || ':' || cf_work.as_id(user_id)), 8))::BIGINT * len(variants) // 4294967296
);

COMMENT ON MACRO assign_variant IS
'The stable pseudorandom variant of a user in an experiment. Repeat a variant in the list to give it a larger share.
Example: SELECT assign_variant(42, ''homepage'', [''control'', ''new''])';
