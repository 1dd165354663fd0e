-- The inverse document frequency of a user, as the implicit library defines it. It decreases with `user_item_count`.
CREATE OR REPLACE MACRO cf_work.idf(total_item_count, user_item_count) AS
ln(total_item_count) - ln(1 + user_item_count);
