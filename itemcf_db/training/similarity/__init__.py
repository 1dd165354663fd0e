"""Similarity measures, and the top K neighbors of each item."""
