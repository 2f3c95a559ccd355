"""Drives the interpreter: the step loop, the worker, services, timers and leases."""
