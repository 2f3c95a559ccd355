"""Tells the administrator what the watchdog has stored."""
