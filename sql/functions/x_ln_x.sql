-- x ln x for a count x. The result for 0 is the limit, which is 0.
CREATE OR REPLACE MACRO cf_work.x_ln_x(cell_count) AS cell_count * ln(greatest(cell_count, 1));
