from datetime import UTC, datetime, timedelta

import pytest
from support import jpdl, on, state, to


def timed(attributes, action="", inside=""):
    timer = f"<timer {attributes}>{action}</timer>"
    return jpdl(state("a", inside=timer + inside).replace("</state>", f"{to('late')}</state>") + state("late"))


def utc(month, day, hour, minute=0):
    return datetime(2030, month, day, hour, minute, tzinfo=UTC)


@pytest.mark.parametrize(
    ("duedate", "due"),
    [
        ("4 business hours", utc(1, 1, 13, 30)),
        ("8 business hours", utc(1, 2, 9, 30)),
        ("#{friday} + 2 business hours", utc(1, 7, 10)),
        ("#{friday} - 1 day", utc(1, 3, 16)),
        ("1 month", utc(2, 1, 0)),
    ],
)
def test_when_a_timer_is_due_from_tuesday_midnight(start, harness, duedate, due):
    start(timed(f'duedate="{duedate}"'), friday=utc(1, 4, 16))
    assert harness.engine.next_due() == due


def test_business_time_follows_the_configured_calendar(connect, clock):
    calendar = {"timezone": "Europe/Oslo", "hours": {"mon-sat": "8:00-12:00"}, "holidays": ["2030-01-01"]}
    engine = connect(calendar=calendar)
    engine.deploy(timed('duedate="5 business hours" repeat="3 business hours"'))
    engine.start("p")
    assert engine.next_due() == utc(1, 3, 8)
    clock.advance(timedelta(days=2, hours=8))
    engine.run_until_idle()
    assert engine.next_due() == utc(1, 3, 11)


def test_the_order_of_a_firing(start, harness, bind, heard):
    bind(Act=lambda ctx: heard.append("action"))
    events = "".join(on(event, "Hear") for event in ("timer-create", "timer", "before-signal", "node-leave"))
    run = start(timed('duedate="1 hour" transition="late"', '<action class="Act"/>', events))
    harness.skip(hours=1)
    assert heard == ["timer-create a", "timer a", "action", "before-signal a", "node-leave a"]
    assert run.waiting_at == ["late"]


def test_a_transition_that_the_node_lacks_leaves_the_token_where_it_is(start, harness, heard):
    run = start(timed('duedate="1 hour" transition="gone"', '<action class="Hear"/>'))
    harness.skip(hours=1)
    assert (run.status, run.waiting_at, heard) == ("active", ["a"], ["timer a"])


def test_a_timers_own_action_may_choose_a_transition(start, harness, bind):
    bind(Poll=lambda ctx: ctx.now >= utc(1, 1, 2) and ctx.leave("late"))
    run = start(timed('duedate="1 hour" repeat="true"', '<action class="Poll"/>'))
    harness.skip(hours=1)
    assert run.waiting_at == ["a"]
    harness.skip(hours=1)
    assert (run.waiting_at, harness.engine.next_due()) == (["late"], None)


@pytest.mark.parametrize("attributes", ['duedate="soon"', 'duedate="#{unset}"', ""])
def test_a_bad_duedate_deploys_and_parks_its_token(start, attributes):
    run = start(timed(attributes))
    assert (run.status, run.instance.incidents[0].element) == ("suspended", "a")


def test_cancel_timer_cancels_all_of_that_name_on_its_token(start, harness):
    create = '<create-timer name="t" duedate="1 day"/>'
    on_entry = f'<event type="node-enter">{create}{create}</event>'
    run = start(
        jpdl(state("a", "b", on_entry) + state("b", inside='<event type="node-enter"><cancel-timer name="t"/></event>'))
    )
    assert harness.engine.next_due() == utc(1, 2, 0)
    run.signal()
    assert harness.engine.next_due() is None
