"""The objects that itemcf-db keeps in a database: models, the installed SQL and migrations."""
