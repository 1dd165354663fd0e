-- One row per item and component of its `item_term`. A plain model has one component, and only under --hot-weight.
CREATE OR REPLACE MACRO cf_model.item_terms() AS TABLE
SELECT item_key, 'trend' AS signal, item_term AS term, item_term AS session_term, item_term AS cold_term
FROM cf_model.item_scores
WHERE item_term >= cf_work.min_evidence();
