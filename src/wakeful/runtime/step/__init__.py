"""Inputs, and applying them to an instance."""
