"""An embedded recommender: collaborative filtering as SQL on DuckDB."""

from itemcf_db.errors import (
    CheckError,
    InputError,
    ItemCFError,
    LimitError,
    NotBuiltError,
    OptionError,
    QueryError,
    StorageError,
)
lazy from itemcf_db.loading.report import LoadReport

# These are lazy so that the CLI can install its signal handlers before DuckDB is imported.
lazy from itemcf_db.options.loading import Query
lazy from itemcf_db.ranking.rows import Recommendation
lazy from itemcf_db.recommender import Recommender
lazy from itemcf_db.training.report import BuildReport, FitReport

__all__ = [
    "BuildReport",
    "CheckError",
    "FitReport",
    "InputError",
    "ItemCFError",
    "LimitError",
    "LoadReport",
    "NotBuiltError",
    "OptionError",
    "Query",
    "QueryError",
    "Recommendation",
    "Recommender",
    "StorageError",
]
