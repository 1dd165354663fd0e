-- A pseudorandom number in [0, 1) that is determined by two ids and a seed.
CREATE OR REPLACE MACRO cf_work.seeded_uniform(first_id, second_id, random_seed) AS
(hash(xor(hash(first_id), hash(xor(hash(second_id), hash(random_seed::BIGINT + 1))))) >> 11) / pow(2, 53);
