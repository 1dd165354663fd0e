-- The DCG discount of a hit at the rank `hit_rank`, which starts at 1.
CREATE OR REPLACE MACRO cf_work.dcg_discount(hit_rank) AS 1 / log2(hit_rank + 1);
