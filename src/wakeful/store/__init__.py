"""The database: `store.py` is the way in, and `queries/` has a module for each table."""
