"""The public result types."""
