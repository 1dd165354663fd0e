"""File locks, atomic writes, temporary directories and the cache."""
