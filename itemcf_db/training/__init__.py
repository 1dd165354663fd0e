"""Building a model: the order of the SQL steps, and the tables that are stored between them. Start at build.py."""
