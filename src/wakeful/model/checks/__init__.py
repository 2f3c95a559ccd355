"""Errors and warnings about a model."""
