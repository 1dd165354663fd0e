-- One row per word and item that contains it. For text similarity, `build` stores it as `features`.
--
-- A word has the role of a user, and each category is one more word. `value` is the TF-IDF weight, L2-normalized per
-- item. `step` is the item's rank by `value` among the items that contain the word. Items without events are ranked
-- separately, so that a limit on a frequent word does not exclude them.
CREATE OR REPLACE MACRO cf_model.word_features() AS TABLE
WITH item_texts AS (
    SELECT item_key, events = 0 AS is_eventless, title, categories
    FROM items
    INNER JOIN cf_model.item_keys USING (item_id)
),

item_tokens AS (
    SELECT item_key, is_eventless, unnest(cf_work.words(title)) AS word FROM item_texts
    UNION ALL
    SELECT item_key, is_eventless, '|' || lower(trim(unnest(string_split(categories, '|')))) FROM item_texts
),

item_words AS MATERIALIZED (SELECT DISTINCT * FROM item_tokens WHERE word <> '|'),

vocabulary AS (
    SELECT
        word, count(*) AS document_frequency,
        1 + ln((SELECT count(DISTINCT item_key) FROM item_words) / document_frequency) AS idf,
        (row_number() OVER (ORDER BY document_frequency DESC, word) - 1)::INTEGER AS feature_key
    FROM item_words
    GROUP BY word
),

weighted_words AS MATERIALIZED (
    SELECT feature_key, item_key, is_eventless, document_frequency, idf
    FROM item_words
    INNER JOIN vocabulary USING (word)
),

item_norms AS (SELECT item_key, sqrt(sum(idf * idf)) AS norm FROM weighted_words GROUP BY item_key)

-- A word that occurs in only one item counts in that item's norm, but forms no pair.
SELECT
    feature_key, item_key, idf / norm AS value,
    row_number() OVER (PARTITION BY feature_key, is_eventless ORDER BY norm::FLOAT, item_key)::INTEGER AS step
FROM weighted_words
INNER JOIN item_norms USING (item_key)
WHERE document_frequency > 1;
