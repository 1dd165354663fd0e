-- A user's sample weight in EASE. It is 1 for a user with the mean item count, and lower for more active users.
CREATE OR REPLACE MACRO cf_work.ease_sample_weight(user_item_count, mean_item_count, damping) AS
pow(user_item_count / mean_item_count, -damping);
