"""Help for testing processes."""

from wakeful.testing.clock import ManualClock
from wakeful.testing.harness import Harness, Run

__all__ = ["Harness", "ManualClock", "Run"]
