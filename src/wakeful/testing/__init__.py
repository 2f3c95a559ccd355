"""Help for testing processes."""
