from datetime import UTC, datetime

import pytest
from support import calling

from wakeful.testing import ManualClock


@pytest.fixture
def clock():
    """A Monday."""
    return ManualClock(datetime(2030, 1, 7, tzinfo=UTC))


@pytest.fixture
def slots(engine):
    """The slots for which the process `p` has run."""
    seen = []
    engine.service("work")(lambda call: seen.append(call.variables["slot"]))
    engine.deploy(calling("work"))
    return seen


@pytest.fixture
def live_through(engine, clock):
    """Moves the clock on with a worker that is never late."""

    def live_through(span):
        end = clock.now() + span
        engine.run_until_idle()
        while (due := engine.next_due()) and due <= end:
            clock.advance(due - clock.now())
            engine.run_until_idle()
        clock.advance(end - clock.now())

    return live_through


@pytest.fixture
def come_back_after(engine, clock):
    def come_back_after(span):
        clock.advance(span)
        engine.run_until_idle()

    return come_back_after
