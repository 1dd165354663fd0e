-- The code of the first requirement that the model does not meet, or NULL. Every request requires a build. `capabilities`
-- lists the other requirements: 'lists', 'item' (item neighbors), 'user' (user neighbors) and 'text' (text neighbors).
--
-- A caller can replace each code with its own text, which binds faster than a lookup of the code would.
-- IMPORT DATABASE creates macros in the order of their names, so this name must sort after the constants that it calls,
-- and before require_capabilities.
CREATE OR REPLACE MACRO cf_model.report_unmet_requirement(
    capabilities, built_code := 'built', lists_code := 'lists', item_code := 'item', user_code := 'user', text_code := 'text'
) AS
CASE
    WHEN NOT cf_model.is_built() THEN built_code
    WHEN list_contains(capabilities, 'lists') AND cf_model.neighborhood() = 'rated' THEN lists_code
    WHEN list_contains(capabilities, 'item') AND cf_model.by() = 'user' THEN item_code
    WHEN list_contains(capabilities, 'user') AND cf_model.by() = 'item' THEN user_code
    WHEN list_contains(capabilities, 'text') AND NOT cf_model.has_text() THEN text_code
END;
