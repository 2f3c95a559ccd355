"""Help for testing processes."""

from wakeful.testing.harness import Harness, ManualClock, Run

__all__ = ["Harness", "ManualClock", "Run"]
