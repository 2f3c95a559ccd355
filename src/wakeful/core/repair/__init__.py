"""Changes that an operator makes to a running instance."""
