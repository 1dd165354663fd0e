-- One row per item pair, with the `balanced` similarity that selects the neighbors for a sparse regression.
--
-- Like EASE, `refit` learns its weights by regression, but only between neighbors, so it scales to any catalog size.
-- `build` fits a ridge regression of each candidate on the items that have it as a neighbor. The last four parameters
-- belong to that regression, whose formulas are in sql/4_neighbors/regression.
CREATE OR REPLACE MACRO refit_similarity(
    user_power := 0.5, item_power := 0.4, shrink := 5,
    ridge := 6, damping := 0.3, source_power := 0.3, target_power := 0.1
) AS TABLE
SELECT * FROM balanced_similarity(user_power := user_power, item_power := item_power, shrink := shrink);

COMMENT ON MACRO TABLE refit_similarity IS
'The neighbors of the measure balanced, whose weights build then fits by ridge regression. Weights may be negative.
Defaults: by=item, k=200.
Tune: ridge=0.2..50, damping=0..0.8, source_power=0..0.8, target_power=0..0.4, item_power=0..1.';
