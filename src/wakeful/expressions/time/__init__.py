"""Durations, instants, cycles, cron and business time."""
