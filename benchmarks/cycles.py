"""10,000 cycles on a manual clock. If the last thousand cost what the first thousand do, the ratios are 1."""

import argparse
import sqlite3
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
from places import Place, new_place

from wakeful import Engine, Process
from wakeful.testing import ManualClock

INTERVAL = timedelta(seconds=1)
"""So short that no run is old enough to be purged: the tables grow to the end."""


def by_hand(engine: Engine) -> str:
    model = Process("cycler", singleton=True)
    with model.scope("cycle") as cycle, model.parallel():
        with model.branch():
            model.sleep(INTERVAL)
            model.call("work")
            model.fail("Finish")
        with model.branch():
            model.receive("abort")
            model.fail("Abort")
    with cycle.on_fault("Finish"):
        model.reinvoke(send={"cycle": "cycle + 1"})
    with cycle.on_fault("Abort"):
        model.end("aborted")
    engine.deploy(model)
    return engine.start("cycler", {"cycle": 0})


def by_a_schedule(engine: Engine) -> str:
    model = Process("task")
    model.call("work")
    engine.deploy(model)
    return engine.schedule("cycler", model, every=INTERVAL).instance_id or ""


WAYS: dict[str, Callable[[Engine], str]] = {"A singleton built by hand": by_hand, "`engine.schedule`": by_a_schedule}
"""Each gives the first run of the process that re-invokes itself."""


def connect(place: Place) -> sqlite3.Connection | psycopg.Connection:
    if place.schema:
        return psycopg.connect(place.url, autocommit=True, options=f"-c search_path={place.schema}")
    return sqlite3.connect(place.url.removeprefix("sqlite:///"))


def measure(way: str, cycles: int, postgres: str | None) -> tuple[list[float], list[int]]:
    """For each cycle its milliseconds, and the bytes of the run that then waits for the next."""
    clock, calls, times, sizes = ManualClock(datetime(2030, 1, 1, tzinfo=UTC)), [], [], []
    with new_place(postgres) as place, Engine(place.engine_url, clock=clock) as engine:
        engine.service("work")(lambda call: calls.append(call.instance_id))
        id = WAYS[way](engine)
        engine.run_until_idle()
        with closing(connect(place)) as db:
            for _ in range(cycles):
                clock.advance(INTERVAL)
                began = time.perf_counter()
                engine.run_until_idle()
                times.append(1_000 * (time.perf_counter() - began))
                id = engine.instance(id).next_id
                sizes.append(db.execute(f"SELECT length(state) FROM wakeful_instances WHERE id = '{id}'").fetchone()[0])
        assert len(calls) == len(set(calls)) == cycles
        assert [each.id for each in engine.instances(status="active")] == [id]
        assert engine.count(engine.instance(id).process) == cycles + 1
        assert all((each.parent_id, each.root_id, each.children) == (None, each.id, []) for each in engine.instances())
    return times, sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in schemas of its own")
    parser.add_argument("--cycles", type=int, default=10_000, help="the first and the last tenth are compared")
    options = parser.parse_args()
    part = options.cycles // 10
    if part < 1:
        parser.error("--cycles must be at least 10")
    print(f"| Way | Mean | First {part:,} cycles | Last {part:,} | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    for way in WAYS:
        times, sizes = measure(way, options.cycles, options.postgres)
        for what, values, form in (("Time of a cycle", times, "{:.2f} ms"), ("State", sizes, "{:,.0f} bytes")):
            first, last = statistics.fmean(values[:part]), statistics.fmean(values[-part:])
            print(f"| {way} | {what} | {form.format(first)} | {form.format(last)} | {last / first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
