"""A service that can be taken down, and ways to let time pass around it."""

from datetime import timedelta

from support import calling


class Dependency:
    """Bound as `pay`. It fails while it is down, and always for an instance with the variable `bad`."""

    def __init__(self, *engines, **options):
        self.is_down, self.calls, self.served = True, [], []
        for engine in engines:
            engine.service("pay", **options)(self)
        engines[0].deploy(calling("pay"))

    def __call__(self, call):
        self.calls.append(call)
        if self.is_down or call.variables.get("bad"):
            raise ConnectionError(f"no answer for order {call.instance_id}")
        self.served.append(call)


def step(engine, seconds=0):
    engine.clock.advance(timedelta(seconds=seconds))
    engine.run_until_idle()


def skip(engine, **units):
    """The clock stops wherever `next_due` says."""
    clock = engine.clock
    end = clock.now() + timedelta(**units)
    engine.run_until_idle()
    while clock.now() < end:
        step(engine, (min(engine.next_due() or end, end) - clock.now()).total_seconds())


def trip(engine, count=30, variables=None):
    """So many instances fail twice, five seconds apart."""
    ids = engine.start_many("p", [variables or {}] * count)
    step(engine)
    step(engine, 5)
    assert states(engine) == ["held"]
    return ids


def trip_with_suspended(engine, count=30, variables=None):
    """For a service with no retries: all these are suspended, and the last of them sets the hold off."""
    ids = engine.start_many("p", [variables or {}] * (count - 1))
    step(engine)
    ids.append(engine.start("p", variables))
    step(engine, 5)
    assert (states(engine), engine.count(status="suspended")) == (["held"], count)
    return ids


def heal(engine, most=60):
    """Let time pass in long steps, until the hold has gone."""
    for _ in range(most):
        step(engine, 5)
        if not engine.holds():
            return
    raise AssertionError(f"it stays: {engine.holds()}")


def states(engine):
    return [hold.state for hold in engine.holds()]
