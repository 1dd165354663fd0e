-- One row per item pair, with the count of shared users, corrected for user activity and candidate popularity.
--
-- A very active user is weak evidence for any one pair, so each shared user has the weight `user_items ^ -user_power`.
-- A popular candidate shares users with every item, so the sum is divided by the candidate's user count to the power
-- `item_power`. `shrink` is added to that count first, so that a rare candidate cannot rank first on one shared user.
CREATE OR REPLACE MACRO balanced_similarity(user_power := 0.5, item_power := 0.65, shrink := 20) AS TABLE
SELECT
    item_id,
    neighbor_id,
    sum(pow(user_items, -user_power)) / pow(neighbor_users + shrink, item_power) AS similarity,
    count(*) AS support
FROM co_ratings
GROUP BY item_id, neighbor_id, neighbor_users;

COMMENT ON MACRO TABLE balanced_similarity IS
'The count of shared users, down-weighted for active users and for popular candidates.
Defaults: normalize=sum.
Tune: user_power=0..1.2, item_power=0..1, shrink=0..100.';
