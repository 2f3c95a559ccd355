"""How results, errors and logs are printed."""
