-- A list of ids in their stored form.
CREATE OR REPLACE MACRO cf_work.as_ids(raw_ids) AS
list_transform(raw_ids, lambda id_element: cf_work.as_id(id_element));
