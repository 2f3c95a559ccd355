"""The resume job, every ten minutes. `python heal.py` takes it through an outage on a manual clock.

In your own program, call `engine.schedule` as it starts, and leave the rest to the workers.
"""

from datetime import UTC, datetime, timedelta

from wakeful import Engine, Process, Registry
from wakeful.testing import ManualClock

clock = ManualClock(datetime(2030, 1, 7, 9, 0, tzinfo=UTC))
OUTAGE_ENDS = clock.now() + timedelta(minutes=15)

registry = Registry()


@registry.service("charge", retries=0)
def charge(call):
    if clock.now() < OUTAGE_ENDS:
        raise ConnectionError("the payment service is down")
    return {"receipt": "R-1"}


order = Process("order")
order.call("charge")

if __name__ == "__main__":
    # A hold would ride out this outage before any order is parked.
    with Engine("sqlite:///heal.db", clock=clock, holds={"enabled": False}) as engine:
        engine.include(registry)
        engine.deploy(order)
        engine.schedule("heal", "resume", every="10 minutes", variables={"Simulate": False})

        engine.start_many("order", [{"total": total} for total in (20, 35, 250)])
        engine.run_until_idle()
        print(engine.count("order", "suspended"), "orders are suspended")
        for _ in range(2):
            clock.advance(timedelta(minutes=10))
            engine.run_until_idle()
            (run,) = engine.schedule_runs("heal", limit=1)
            result = engine.instance(run.instance_id).variables["result"]
            print(f"{run.slot:%H:%M}: {result['recovered']} recovered, {result['failed_again']} failed again")
        engine.delete_schedule("heal")
