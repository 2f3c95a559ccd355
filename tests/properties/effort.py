"""How hard these tests try. By default they try the same few examples each time.

EFFORT=100 pytest tests/properties --timeout 0     a hundred times as many, and other ones in each run
"""

import os

from hypothesis import HealthCheck, settings

EFFORT = int(os.environ.get("EFFORT", "1"))


def examples(count):
    return settings(
        max_examples=count * EFFORT,
        derandomize=EFFORT == 1,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
