"""What an operator is told of a hold."""

import pytest
from holds.outages import Dependency, states, step, trip
from support import only_on


def test_a_further_hold_keeps_the_reasons_before_it(engine):
    first = engine.hold("pay", reason="their upgrade", user="ada")
    step(engine, 60)
    for _ in range(2):
        engine.hold("pay", reason="their upgrade", user="ada")
        engine.hold("pay", user="ada")
        last = engine.hold("pay", reason="wrong accounts", user="bob")
    assert (last.held_by, last.since, last.reason) == ("ada", first.since, "their upgrade; also by bob: wrong accounts")


@only_on("sqlite")
def test_a_hold_by_hand_keeps_the_reason_of_the_engines(engine):
    Dependency(engine)
    trip(engine)
    hold = engine.hold("pay", reason="they are on it", user="ada")
    assert (hold.held_by, hold.next_probe) == ("ada", None)
    assert hold.reason.startswith("they are on it; before that by the engine: 20 instances failed")


@only_on("sqlite")
@pytest.mark.parametrize(
    ("enabled", "count", "words", "after"),
    [(True, 5, "held again", ["held"]), (True, 4, "Too few", []), (False, 5, "holds are off", [])],
)
def test_a_release_promises_a_new_hold_only_where_one_follows(connect, enabled, count, words, after):
    engine = connect(holds={"enabled": enabled})
    Dependency(engine, retries=0)
    engine.hold("pay")
    engine.start_many("p", [{}] * count)
    assert words in engine.release("pay").if_still_failing
    step(engine)
    assert states(engine) == after
