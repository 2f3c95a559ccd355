"""Moving an instance's state from one version of its process to another."""
