"""Running SQL on a DuckDB connection: quoting, limits, the sandbox and transactions."""
