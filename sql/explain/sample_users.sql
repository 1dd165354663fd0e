-- One row per activity band, from the least active to the most active, with the band's median user. The users are ordered by
-- their event count and split into `band_count` bands of equal size.
CREATE OR REPLACE MACRO cf_model.sample_users(band_count) AS TABLE
WITH banded_users AS (SELECT *, ntile(band_count) OVER (ORDER BY events, user_key) AS band FROM cf_model.user_keys)

SELECT user_id, events
FROM banded_users
QUALIFY row_number() OVER (PARTITION BY band ORDER BY events, user_key) = (count(*) OVER (PARTITION BY band) + 1) // 2
ORDER BY band;
