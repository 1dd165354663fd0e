-- The number of cold-start candidates to consider for one page. The group caps may reject up to 100 of them.
CREATE OR REPLACE MACRO cf_work.cold_start_depth(page_length) AS page_length + 100;
