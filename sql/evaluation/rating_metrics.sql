-- One row of error metrics for a named table with the columns `rating` and `prediction`.
CREATE OR REPLACE MACRO rating_metrics(predictions) AS TABLE
SELECT
    sqrt(avg(pow(prediction - rating, 2))) AS rmse,
    avg(abs(prediction - rating)) AS mae,
    count(prediction - rating) AS pairs
FROM query_table(predictions);

COMMENT ON MACRO TABLE rating_metrics IS
'The root mean squared error (rmse) and mean absolute error (mae) of a named table with the columns rating and
prediction.
Example: FROM rating_metrics(''my_predictions'')';
