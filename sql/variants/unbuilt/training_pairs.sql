-- One row per user and item. Before the first build, `co_ratings` reads the event tables directly.
CREATE OR REPLACE MACRO cf_model.training_pairs() AS TABLE
SELECT * FROM cf_model.live_pairs();
