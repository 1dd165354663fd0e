-- The tables that `build` stores in a model's schema. A key is a dense integer that represents an id, and keys are in
-- id order. The settings of the build are stored in the same schema as constant macros, such as cf_model.k().

-- One row per user with an event at the build, and per item with an event, an anonymous click or a catalog row.
CREATE TABLE IF NOT EXISTS cf_model.user_keys (user_key INTEGER, user_id VARCHAR, events BIGINT);
CREATE TABLE IF NOT EXISTS cf_model.item_keys (item_key INTEGER, item_id VARCHAR, events BIGINT);

-- One row per event, with keys. In a database file they are sorted by user, so that reading one history is fast. A
-- build stores only the columns that vary, and the view supplies the constant ones. IMPORT DATABASE creates views in
-- name order, so this view's name must sort before those of the views that read it.
CREATE TABLE IF NOT EXISTS cf_model.stored_events (
    user_key INTEGER, item_key INTEGER, rating DOUBLE, event VARCHAR, weight DOUBLE,
    happened_at TIMESTAMP, arrival BIGINT
);
CREATE VIEW IF NOT EXISTS cf_model.built_events AS SELECT * FROM cf_model.stored_events;

-- One row per user and item with several events, which are merged.
CREATE TABLE IF NOT EXISTS cf_model.merged_pairs (
    user_key INTEGER, item_key INTEGER, rating DOUBLE, weight DOUBLE, events INTEGER,
    last_at TIMESTAMP, arrival BIGINT, kinds INTEGER
);

-- One row per training pair. It is filled only if a time window or --max-user-items excludes some pairs.
CREATE TABLE IF NOT EXISTS cf_model.limited_pairs (
    user_key INTEGER, item_key INTEGER, rating DOUBLE, weight DOUBLE, events INTEGER,
    last_at TIMESTAMP, arrival BIGINT, kinds INTEGER
);

-- One row per item and feature, such as a basket or a word, that has the role of a user. It is empty in most models.
CREATE TABLE IF NOT EXISTS cf_model.features (feature_key INTEGER, item_key INTEGER, value DOUBLE, step INTEGER);

-- One row per item with its popularity and, under --by user, one row per user.
CREATE TABLE IF NOT EXISTS cf_model.item_ranks (
    item_key INTEGER, item_id VARCHAR, users BIGINT, tie_rank INTEGER,
    hot_count BIGINT, hot_rank INTEGER, heat DOUBLE
);
CREATE TABLE IF NOT EXISTS cf_model.user_ranks (user_key INTEGER, user_id VARCHAR, tie_rank INTEGER);

-- One row per rating bias, and per offset that scoring subtracts before averaging. They are filled only if needed.
CREATE TABLE IF NOT EXISTS cf_model.biases (side VARCHAR, member_key INTEGER, bias DOUBLE);
CREATE TABLE IF NOT EXISTS cf_model.offsets (side VARCHAR, member_key INTEGER, expected DOUBLE);

-- One row per item, or user under --by user, and each of its top K neighbors.
CREATE TABLE IF NOT EXISTS cf_model.top_neighbors (
    query_key INTEGER, neighbor_key INTEGER, similarity FLOAT, support INTEGER
);

-- One row per item, with the user-independent part of its score.
CREATE TABLE IF NOT EXISTS cf_model.item_scores (
    item_key INTEGER, item_id VARCHAR, tie_rank INTEGER, item_term DOUBLE,
    hot_score FLOAT, hot_position INTEGER, cold_score FLOAT, cold_position INTEGER, boost_factor DOUBLE,
    session_term DOUBLE, session_score FLOAT, session_position INTEGER
);

-- One row per cold-start item. It is filled only if the model has text neighbors.
CREATE TABLE IF NOT EXISTS cf_model.cold_start_items (item_key INTEGER, cold_start_prior DOUBLE);

-- These tables hold a fitted model's signal weights, each item's normalized strength for each item signal, and the
-- signals' additional neighbor tables.
CREATE TABLE IF NOT EXISTS cf_model.signal_weights (
    name VARCHAR, weight DOUBLE, through VARCHAR, about VARCHAR, session_weight DOUBLE, new_user_weight DOUBLE
);
CREATE TABLE IF NOT EXISTS cf_model.item_signals (signal VARCHAR, item_key INTEGER, share FLOAT);
CREATE TABLE IF NOT EXISTS cf_model.signal_neighbors (
    measure VARCHAR, query_key INTEGER, neighbor_key INTEGER, similarity FLOAT, support INTEGER
);
