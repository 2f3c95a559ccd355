"""The Java methods and functions that models commonly call, done on plain values. Each module adds its own."""

from wakeful.expressions.java import spin, times

__all__ = ["spin", "times"]
