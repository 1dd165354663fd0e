-- One row, with counts for the database and for this model, whose name is `model_name`.
CREATE OR REPLACE MACRO cf_model.database_info(model_name) AS TABLE
WITH events_since_build AS (SELECT * FROM cf_work.events(after_load := cf_model.last_load_id()))

SELECT
    count(rating) AS ratings,
    count(weight) AS clicks,
    count(DISTINCT user_id) AS users,
    count(DISTINCT item_id) AS items,
    (SELECT count(*) FROM items) AS described_items,
    (SELECT count(*) FROM cf_model.top_neighbors) AS neighbors,
    (SELECT date_trunc('second', max(built_at)) FROM cf_work.built_models WHERE name = model_name) AS built_at,
    (SELECT count(*) FROM events_since_build) AS events_since,
    (SELECT max(format_version) FROM cf_work.release) AS format_version
FROM cf_work.events();
