"""Moving an instance to another version of its process."""
