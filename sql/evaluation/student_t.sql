-- The two-sided 95% critical value of Student's t distribution, accurate to 0.1%.
--
-- This is the Cornish-Fisher expansion, with two more terms that are fitted to one and two degrees of freedom.
CREATE OR REPLACE MACRO cf_work.student_t(degrees_of_freedom) AS
1.959964
+ 2.372271 / degrees_of_freedom
+ 2.822499 / pow(degrees_of_freedom, 2)
+ 2.55585 / pow(degrees_of_freedom, 3)
+ 1.589534 / pow(degrees_of_freedom, 4)
+ 0.6457 / pow(degrees_of_freedom, 5)
+ 0.7604 / pow(degrees_of_freedom, 6);
