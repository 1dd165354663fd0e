-- One row per variant of the experiment `name`.
CREATE OR REPLACE MACRO experiment_results(
    name, control := NULL, variants := NULL, attribution_window := '7 days'
) AS TABLE
SELECT * FROM cf_work.variant_results(name::VARCHAR, control, variants, attribution_window);

COMMENT ON MACRO TABLE experiment_results IS
'One row per variant of an experiment: users, impressions, clicks, click_rate and revenue_per_user, each lift over the
control with its 95% interval, and checks of the split. variants is the list that was given to assign_variant.
Example: FROM experiment_results(''homepage'')';
