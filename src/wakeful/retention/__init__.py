"""Deleting instances that have ended."""
