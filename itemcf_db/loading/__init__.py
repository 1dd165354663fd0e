"""Loads files, frames and queries into the tables `ratings`, `clicks` and `items`. Start reading at `loader.py`."""
