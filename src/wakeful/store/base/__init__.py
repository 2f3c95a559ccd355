"""Records and helpers that all tables and both databases share."""
