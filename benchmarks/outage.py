"""Orders keep coming while a service is down. Counts the calls that it gets, with holds as they come and without them.

Nobody resumes anything. All settings are the defaults, and the time is real.
"""

import argparse
import logging
import time
from collections import Counter

from places import Place, new_place

from wakeful import Call, Engine, Process

STARTS_A_SECOND = 10


class Payments:
    def __init__(self) -> None:
        self.is_down = True
        self.refusals: list[str] = []
        self.paid: list[tuple[float, str]] = []

    def __call__(self, call: Call) -> None:
        if self.is_down:
            self.refusals.append(call.instance_id)
            raise ConnectionError(f"10.0.0.7:443 refused the payment for order {call.instance_id}")
        self.paid.append((time.monotonic(), call.instance_id))


def measure(place: Place, instances: int, down_for: int, holds: bool) -> dict[str, float]:
    process, payments = Process("bench"), Payments()
    process.call("pay")
    with Engine(place.engine_url, holds={"enabled": holds}) as engine, engine.running():
        engine.service("pay")(payments)
        engine.deploy(process)
        began, portions = time.monotonic(), down_for * STARTS_A_SECOND
        for n in range(portions):
            engine.start_many("bench", [{}] * (instances * (n + 1) // portions - instances * n // portions))
            time.sleep(max(0, began + (n + 1) / STARTS_A_SECOND - time.monotonic()))
        payments.is_down, back = False, time.monotonic()
        suspended = engine.count(status="suspended")
        while engine.holds() or engine.count(status="active"):
            time.sleep(1)
        completed = engine.count(status="completed")
    assert len(payments.paid) == len({id for _, id in payments.paid}) == completed
    each_second = Counter(int(moment - payments.paid[0][0]) for moment, _ in payments.paid)
    return {
        "calls to the dead service": len(payments.refusals),
        "suspended when it came back": suspended,
        "calls in the first 5 s of its return": sum(each_second[second] for second in range(5)),
        "seconds until the last call": payments.paid[-1][0] - back,
        "completed with no operator": completed,
        "left suspended": instances - completed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make, and drop, schemas")
    parser.add_argument("--instances", type=int, default=50_000)
    parser.add_argument("--down-for", type=int, default=300, metavar="SECONDS")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    runs = []
    for holds in (True, False):
        with new_place(arguments.postgres) as place:
            runs.append(measure(place, arguments.instances, arguments.down_for, holds))
    print(f"{f'{arguments.instances:,} instances in {arguments.down_for} s':38}{'holds':>10}{'no holds':>10}")
    for name in runs[0]:
        print(f"{name:38}{runs[0][name]:10,.0f}{runs[1][name]:10,.0f}")


if __name__ == "__main__":
    main()
