"""A scheduler built by hand. `python statements.py` takes it through three months on a manual clock.

Each run waits for its date and does the task, while it listens for an abort. Then it starts its successor.
"""

from datetime import UTC, datetime, timedelta

from wakeful import Engine, Process
from wakeful.testing import ManualClock


def next_date(call):
    """The first of the next month. Yours may read it from the customer's contract."""
    return (call.variables["after"].replace(day=1) + timedelta(days=32)).replace(day=1)


def send_statement(call):
    print(f"statement for {call.key} on {call.variables['due']:%Y-%m-%d}")


statements = Process("statements", singleton=True)
with statements.scope("cycle") as cycle, statements.parallel():
    with statements.branch():
        statements.call(next_date, result="due")
        statements.sleep(until="#{due}")
        statements.call(send_statement)
        statements.fail("Finish", data={"after": "due"})
    with statements.branch():
        statements.receive("abort-statements")
        statements.fail("Abort")
with cycle.on_fault("Finish"):
    statements.reinvoke(send={"after": "after"})
with cycle.on_fault("Abort"):
    statements.end("aborted")

if __name__ == "__main__":
    clock = ManualClock(datetime(2030, 1, 15, tzinfo=UTC))
    with Engine("sqlite:///statements.db", clock=clock) as engine:
        engine.deploy(statements)
        first = engine.start("statements", {"after": clock.now()}, key="ann")
        print("a second start gives the same instance:", engine.start("statements", key="ann") == first)
        engine.run_until_idle()
        for _ in range(90):
            clock.advance(timedelta(days=1))
            engine.run_until_idle()
        last = engine.publish("abort-statements", key="ann", ttl=0).instance_id
        print("after the abort:", engine.instance(last).status, "and", engine.count(status="active"), "active")
