-- One row per run of `forget`. A snapshot that sees a new row must stop serving from its old copy.
CREATE TABLE IF NOT EXISTS cf_work.erasures (erased_at TIMESTAMP NOT NULL);
