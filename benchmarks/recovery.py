"""Previews and recovers 50,000 suspended instances with `wakeful resume`, beside the engine's ordinary rate of steps.

A step is one input to one instance: a start, a resume or a service's answer. Each instance makes three no-op calls,
and suspends at the second. The time is that of both commands, from their start until every instance has completed.
"""

import argparse
import json
import logging
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from places import Place, new_place

from wakeful import Call, Engine, Process, Registry

SERVICES = ("reserve", "pay", "ship")
ORDINARY_STEPS, RECOVERY_STEPS = 4, 3

registry = Registry()
for _name in SERVICES:
    registry.service(_name, retries=0)(lambda call: {"x": call.variables["x"] + 1})


def refuse(call: Call) -> None:
    raise ConnectionError(f"10.0.0.7:443 refused the payment for order {call.instance_id}")


def run_all(place: Place, instances: int, is_down: bool) -> float:
    """Gives the seconds that it took."""
    logging.disable(logging.WARNING)
    process = Process("bench")
    for name in SERVICES:
        process.call(name)
    with Engine(place.engine_url, holds={"enabled": False}) as engine:
        engine.include(registry)
        if is_down:
            engine.service("pay", retries=0)(refuse)
        engine.deploy(process)
        began = time.perf_counter()
        with engine.running():
            engine.start_many("bench", [{"x": 0}] * instances)
            engine.run_until_idle()
            took = time.perf_counter() - began
        assert engine.count(status="suspended" if is_down else "completed") == instances
        return took


def in_new_process(place: Place, instances: int, is_down: bool) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run_all, place, instances, is_down).result()


def resume(place: Place, *flags: str) -> tuple[dict[str, Any], float, float]:
    """The command's report, its seconds and its peak of megabytes. Its progress bar goes to this terminal."""
    command = [sys.executable, "-m", "wakeful", "resume", "--json", "--db", place.engine_url, *flags]
    began = time.perf_counter()
    with subprocess.Popen([*command, "--app", f"{__file__}:registry"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    took = time.perf_counter() - began
    assert status == 0, output[-1_000:]
    return json.loads(output), took, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(instances: int, postgres: str | None) -> dict[str, float]:
    with new_place(postgres) as place:
        ordinary = ORDINARY_STEPS * instances / in_new_process(place, instances, is_down=False)
    with new_place(postgres) as place:
        in_new_process(place, instances, is_down=True)
        preview, previewing, preview_peak = resume(place)
        report, recovering, peak = resume(place, "--job", preview["job_id"], "--no-simulate")
        with Engine(place.engine_url) as engine:
            counts = {len(preview["would_resume"]), len(report["recovered"]), engine.count(status="completed")}
        assert counts == {instances}, counts
    recovery = RECOVERY_STEPS * instances / (previewing + recovering)
    return {
        "ordinary steps/s": ordinary,
        "seconds to preview": previewing,
        "seconds to recover": recovering,
        "steps/s over both": recovery,
        "ratio": recovery / ordinary,
        "peak MB": max(preview_peak, peak),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make, and drop, schemas")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--instances", type=int, default=50_000)
    arguments = parser.parse_args()
    rounds = [measure(arguments.instances, arguments.postgres) for _ in range(arguments.rounds)]
    print(f"{arguments.instances:,} instances; median of {arguments.rounds} (least to most)")
    for name in rounds[0]:
        found = [each[name] for each in rounds]
        print(f"{name:32}{statistics.median(found):10,.2f}  ({min(found):,.2f} to {max(found):,.2f})")


if __name__ == "__main__":
    main()
