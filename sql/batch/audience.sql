-- One row per user of an item's audience, which is the users most likely to interact with it, in descending order.
CREATE OR REPLACE MACRO audience(for_item, n := 200, repeats := 0) AS TABLE
WITH all_user_keys AS MATERIALIZED (SELECT * FROM cf_model.all_users()),

candidate_users AS MATERIALIZED (
    SELECT * FROM cf_model.audience_candidates(
        cf_model.require_capabilities('all_user_keys', ['lists'], for_item IS NULL), for_item
    )
),

all_user_histories AS (SELECT * FROM cf_model.histories('all_user_keys', include_other_users := TRUE)),

candidate_user_terms AS (
    SELECT * FROM cf_model.pair_signal_terms('all_user_keys', 'all_user_histories', 'candidate_users')
),

candidate_user_scores AS (SELECT * FROM cf_model.scored_pairs('candidate_user_terms'))

SELECT * FROM cf_model.rank_audience('all_user_keys', 'candidate_user_scores', n, repeats);

COMMENT ON MACRO TABLE audience IS
'The n users who are most likely to interact with an item: rank, user_id, score. Up to repeats of them may have seen
the item before.
Example: FROM audience(98, n := 50)';
