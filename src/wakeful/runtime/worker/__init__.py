"""Leasing work, and calling services."""
