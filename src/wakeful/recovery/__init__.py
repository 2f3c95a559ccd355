"""Getting failed instances going again."""
