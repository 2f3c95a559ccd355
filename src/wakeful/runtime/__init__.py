"""Drives the interpreter: the group commit, the worker, services, timers and leases."""
