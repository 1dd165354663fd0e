-- The name `relation`, or an error if the id is NULL or the model lacks one of `capabilities`.
--
-- query_table() evaluates this while the query is bound, so the error is raised even if the tables are empty.
-- error(NULL) is NULL, and raises nothing.
CREATE OR REPLACE MACRO cf_model.require_capabilities(relation, capabilities, is_id_null) AS
CASE
    WHEN is_id_null THEN error('An id must not be NULL.')
    ELSE coalesce(error(cf_model.report_unmet_requirement(
        capabilities,
        built_code := 'There is no model yet. Run `itemcf-db build`.',
        lists_code := '--neighborhood rated only predicts ratings. For lists, build with --neighborhood source or target.',
        item_code := 'This request requires item neighbors, but the model is user-based. Run `itemcf-db build --by item`.',
        user_code := 'This request requires user neighbors, but the model is item-based. Run `itemcf-db build --by user`.',
        text_code := '--new requires text neighbors. Load titles and rebuild. A plain model also requires --text-neighbors.'
    )), relation)
END;
