"""Inferring the header, the role of each column and the format of its values."""
