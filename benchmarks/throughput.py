"""Instances of three no-op service calls, fully synced: Wakeful beside DBOS in one run, on SQLite or PostgreSQL.

Each measurement runs in a new process on a new database or schema, and the two take turns. DBOS is measured in each
of its ways of running a workflow, and the best counts.
"""

import argparse
import multiprocessing
import os
import platform
import sqlite3
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.metadata import version
from multiprocessing.synchronize import Event

import psycopg
from places import Place, new_place

from wakeful import Call, Engine, Process

WARM_UP = 50
SERVICES = ("first", "second", "third")
TARGETS = {"sqlite": {"start_many": 10, "one by one": 4}, "postgresql": {"start_many": 6, "one by one": 2}}
SCALING = {"two workers": "start_many", "computing": None, "computing, two workers": "computing"}
"""Further ways on PostgreSQL, each with the one-worker way that it is compared to."""
DBOS_THREADS = {"sqlite": 1, "postgresql": 8}
"""More make it slower."""
THOUGHT = 0.001
"""Seconds of processor time for a service that computes."""

new_processes = multiprocessing.get_context("spawn")


def rate(run: Callable[[int], None], instances: int) -> float:
    run(WARM_UP)
    began = time.perf_counter()
    run(instances)
    return instances / (time.perf_counter() - began)


def add_one(call: Call) -> dict[str, int]:
    return {"x": call.variables["x"] + 1}


def compute(call: Call) -> dict[str, int]:
    until = time.thread_time() + THOUGHT
    while time.thread_time() < until:
        sum(range(1_000))
    return add_one(call)


def serving_engine(place: Place, service: Callable[[Call], dict[str, int]]) -> Engine:
    engine = Engine(place.engine_url)
    for name in SERVICES:
        engine.service(name)(service)
    return engine


def second_worker(place: Place, service: Callable[[Call], dict[str, int]], ready: Event, done: Event) -> None:
    with serving_engine(place, service) as engine, engine.running():
        ready.set()
        done.wait()


def measure_wakeful(way: str, instances: int, place: Place) -> float:
    process = Process("bench")
    for name in SERVICES:
        process.call(name)
    service = compute if way.startswith("computing") else add_one
    with serving_engine(place, service) as engine, engine.running(), ExitStack() as stack:
        engine.deploy(process)
        if way.endswith("two workers"):
            ready, done = new_processes.Event(), new_processes.Event()
            other = new_processes.Process(target=second_worker, args=(place, service, ready, done))
            other.start()
            stack.callback(other.join)
            stack.callback(done.set)
            ready.wait()

        def run(count: int) -> None:
            if way == "one by one":
                ids = [engine.start("bench", {"x": n}) for n in range(count)]
            else:
                ids = engine.start_many("bench", [{"x": n} for n in range(count)])
            # Each result is read back from the database inside the measured time, a page at a time.
            engine.wait(ids[-1])
            found = {each.id: each if each.ended_at else engine.wait(each.id) for each in engine.instances("bench")}
            assert [found[id].variables["x"] for id in ids] == list(range(3, count + 3))

        return rate(run, instances // 4 if service is compute else instances)


def measure_dbos(way: str, instances: int, place: Place) -> float:
    from dbos import DBOS

    threads = DBOS_THREADS[place.kind]
    settings = {"enable_otlp": False, "log_level": "ERROR", "max_executor_threads": threads}
    if place.schema:
        settings["dbos_system_schema"] = place.schema
    else:
        with closing(sqlite3.connect(place.url.removeprefix("sqlite:///"))) as db:
            db.execute("PRAGMA journal_mode = WAL")  # Faster than its default, and the file remembers it.
            assert db.execute("PRAGMA synchronous").fetchone() == (2,), "DBOS would not be fully synced"
    DBOS(config={"name": "bench", "system_database_url": place.url, **settings})

    @DBOS.step()
    def service(x: int) -> dict[str, int]:
        return {"x": x + 1}

    @DBOS.workflow()
    def workflow(x: int) -> int:
        for _ in range(3):
            x = service(x)["x"]
        return x

    DBOS.launch()
    queue = DBOS.register_queue("bench", polling_interval_sec=0.01) if way == "queue" else None

    def run(count: int) -> None:
        if way == "call":
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(workflow, range(count)))
        else:
            begin = queue.enqueue if queue else DBOS.start_workflow
            handles = [begin(workflow, n) for n in range(count)]
            results = [handle.get_result(polling_interval_sec=0.01) for handle in handles]
        assert results == list(range(3, count + 3))

    try:
        return rate(run, instances)
    finally:
        DBOS.destroy()


def in_new_process(peer: str, way: str, instances: int, postgres: str | None) -> float:
    with new_place(postgres) as place, ProcessPoolExecutor(1, new_processes) as process:
        return process.submit(measure_wakeful if peer == "wakeful" else measure_dbos, way, instances, place).result()


def database_version(postgres: str | None) -> str:
    if postgres is None:
        return f"SQLite {sqlite3.sqlite_version}"
    with psycopg.connect(postgres) as db:
        return f"PostgreSQL {db.info.parameter_status('server_version').split()[0]}"


def compare(rounds: int, instances: dict[str, int], postgres: str | None) -> None:
    targets = TARGETS["postgresql" if postgres else "sqlite"]
    ways = {"wakeful": [*targets, *(SCALING if postgres else ())], "dbos": ["call", "start_workflow", "queue"]}
    rates: dict[tuple[str, str], list[float]] = {(peer, way): [] for peer in ways for way in ways[peer]}
    for _ in range(rounds):
        for (peer, way), found in rates.items():
            found.append(in_new_process(peer, way, instances[peer], postgres))
    medians = {key: statistics.median(found) for key, found in rates.items()}
    best_dbos = max(median for (peer, _), median in medians.items() if peer == "dbos")
    print(f"Python {platform.python_version()}, {database_version(postgres)}, DBOS {version('dbos')}, ", end="")
    print(f"{os.cpu_count()} cores; instances/s, median of {rounds} (least to most)")
    for (peer, way), found in rates.items():
        line = f"{peer:8}{way:24}{medians[peer, way]:8,.0f}  ({min(found):,.0f} to {max(found):,.0f})"
        if way in targets:
            line += f"  {medians[peer, way] / best_dbos:.1f} times DBOS at its best; the target is {targets[way]}"
        elif alone := SCALING.get(way):
            line += f"  {medians[peer, way] / medians[peer, alone]:.2f} times one worker"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make, and drop, schemas")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--instances", type=int, default=10_000, help="for Wakeful")
    parser.add_argument("--dbos-instances", type=int, default=1_000)
    arguments = parser.parse_args()
    compare(arguments.rounds, {"wakeful": arguments.instances, "dbos": arguments.dbos_instances}, arguments.postgres)


if __name__ == "__main__":
    main()
