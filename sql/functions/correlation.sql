-- An aggregate: the cosine of two columns over the rows of a group. It is NaN if either column is all zero.
CREATE OR REPLACE MACRO cf_work.correlation(x_value, y_value) AS
sum(x_value * y_value) / sqrt(sum(x_value * x_value) * sum(y_value * y_value));
