"""Converts results to their output forms: exported files, DataFrames, plain rows and the HTML report."""
