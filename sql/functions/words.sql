-- The list of the words in a text, in lower case. Accents are removed from Latin and Greek words.
--
-- Chinese, Japanese and Thai are written without spaces, and Korean attaches particles to the preceding word. In those
-- scripts, the words are the character unigrams and bigrams.
CREATE OR REPLACE MACRO cf_work.words(raw_text) AS
flatten(list_transform(
    regexp_extract_all(
        lower(nfc_normalize(raw_text)),
        '[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]+'
        || '|[^\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\pP\pS\pZ\pC]+'
    ),
    lambda token: CASE
        WHEN regexp_matches(token, '^[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]')
            THEN string_split(token, '')
            || list_transform(range(1, length(token)), lambda char_index: substring(token, char_index, 2))
        WHEN regexp_matches(token, '^[\p{Latin}\p{Greek}]') THEN [strip_accents(token)]
        ELSE [token]
    END
));
