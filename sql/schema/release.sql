-- One row, with the format version of this database, a hash of its installed SQL, and the comment of each public
-- object.
CREATE TABLE IF NOT EXISTS cf_work.release (
    format_version INTEGER NOT NULL,
    fingerprint VARCHAR NOT NULL,
    comments MAP (VARCHAR, VARCHAR) NOT NULL
);
