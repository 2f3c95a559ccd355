"""Finds what sleeps too long, or could never wake."""
