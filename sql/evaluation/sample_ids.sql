-- One row per id of a seeded random sample. `sample_size` is a fraction if it is at most 1, and otherwise a count.
CREATE OR REPLACE MACRO cf_work.sample_ids(id_rows, sample_size, sample_seed) AS TABLE
SELECT id
FROM (SELECT DISTINCT id FROM query_table(id_rows))
QUALIFY
    row_number() OVER (ORDER BY cf_work.seeded_uniform(id, id_rows, sample_seed), id)
    <= CASE WHEN sample_size <= 1 THEN ceil(sample_size * count(*) OVER ()) ELSE sample_size END;
