-- One row per held-out click of a basket. Each basket gets a synthetic `user_id`, so that it is a separate test case.
--
-- The event tables contain the training set. A basket that also has a click there, because it spans the cutoff, is
-- excluded: the model has already trained on a part of it.
CREATE OR REPLACE MACRO cf_work.holdout_basket_events(test_rows) AS TABLE
SELECT
    test_click.* REPLACE (test_click.user_id || chr(31) || test_click.basket_id AS user_id),
    test_click.user_id AS real_user_id
FROM query_table(test_rows) AS test_click
ANTI JOIN clicks AS training_click
    ON
        test_click.basket_id = training_click.basket_id
        AND coalesce(test_click.user_id = training_click.user_id, TRUE)
WHERE test_click.basket_id IS NOT NULL;
