"""Schedules: their records, and the process that keeps them."""
