-- One row per row of top_contributions, with the column `why`, which names the largest component of its score.
CREATE OR REPLACE MACRO cf_model.with_reasons(list_rows, boost_rules, item_scale) AS TABLE
WITH source_labels AS (
    SELECT
        member_key AS source_key,
        coalesce(CASE cf_model.by() WHEN 'item' THEN title END, member_id) AS source_label
    FROM cf_model.members()
    LEFT JOIN items ON member_id = item_id
),

-- A boost changes `item_term` in the same way as the score, so it does not change the reason.
boosted_item_terms AS (
    SELECT
        item_key,
        cf_work.boosted(item_term, boost_factor, cf_model.is_fitted()) AS boosted_item_term,
        cf_work.boosted(session_term, boost_factor, cf_model.is_fitted()) AS boosted_session_term
    FROM cf_model.allowed_items(NULL, map(), [], boosts := boost_rules, item_scale := item_scale)
)

SELECT
    list_item.* EXCLUDE (source_key, has_session),
    CASE
        WHEN origin = 'repeat' THEN 'because you had it before'
        WHEN origin = 'new' THEN 'because it is new, and like what you liked'
        WHEN score < 0 AND NOT cf_model.is_fitted() THEN 'because it is popular'
        -- In a fitted model, neighbor contributions are the reason if they multiply the item's odds by at least 1.5.
        WHEN origin = 'hot'
            OR cf_work.choose_by_session(has_session, boosted_item_term, boosted_session_term)
            > CASE WHEN cf_model.is_fitted() THEN score - ln(1.5) ELSE score / 2 END
            THEN CASE cf_model.base_signal()
                WHEN 'popularity' THEN 'because it is popular'
                ELSE 'because it is trending'
            END
        WHEN cf_model.by() = 'user' THEN 'because similar user ' || source_label || ' liked it'
        WHEN source_key = item_key THEN 'because you showed interest in it'
        ELSE 'because you liked ' || source_label
    END AS why
FROM query_table(list_rows) AS list_item
INNER JOIN boosted_item_terms USING (item_key)
LEFT JOIN source_labels USING (source_key);
