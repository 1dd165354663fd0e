"""One reader for each source format. `opening.py` selects the reader."""
