"""Instances of three no-op service calls on SQLite, fully synced: Wakeful beside DBOS in one run.

Each measurement runs in a new process on a new database, and the two take turns. DBOS is measured in each of
its ways of running a workflow, and the best counts.
"""

import argparse
import json
import os
import platform
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

WARM_UP = 50
TARGETS = {"start_many": 10, "one by one": 4}
WAYS = {"wakeful": list(TARGETS), "dbos": ["call", "start_workflow", "queue"]}


def rate(run: Callable[[int], None], instances: int) -> float:
    run(WARM_UP)
    began = time.perf_counter()
    run(instances)
    return instances / (time.perf_counter() - began)


def measure_wakeful(way: str, instances: int, database: Path) -> float:
    from wakeful import Engine, Process

    process = Process("bench")
    with Engine(f"sqlite:///{database}") as engine:
        for name in ("first", "second", "third"):
            engine.service(name)(lambda call: {"x": call.variables["x"] + 1})
            process.call(name)
        engine.deploy(process)
        ids = []

        def run(count: int) -> None:
            if way == "start_many":
                ids[:] = engine.start_many("bench", [{"x": n} for n in range(count)])
            else:
                ids[:] = [engine.start("bench", {"x": n}) for n in range(count)]
            # Each result is read back inside the measured time, as DBOS's are.
            assert [engine.wait(id).variables["x"] for id in ids] == list(range(3, count + 3))

        with engine.running():
            return rate(run, instances)


def measure_dbos(way: str, instances: int, database: Path) -> float:
    from dbos import DBOS

    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA journal_mode = WAL")  # Faster than its default, and the file remembers it.
        assert db.execute("PRAGMA synchronous").fetchone() == (2,), "DBOS would not be fully synced"
    settings = {"enable_otlp": False, "log_level": "ERROR", "max_executor_threads": 1}
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", **settings})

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
            results = [workflow(n) for n in range(count)]
        else:
            begin = queue.enqueue if queue else DBOS.start_workflow
            handles = [begin(workflow, n) for n in range(count)]
            results = [handle.get_result(polling_interval_sec=0.01) for handle in handles]
        assert results == list(range(3, count + 3))

    try:
        return rate(run, instances)
    finally:
        DBOS.destroy()


def in_new_process(peer: str, way: str, instances: int) -> float:
    command = [sys.executable, __file__, "--measure", peer, way, str(instances)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def compare(rounds: int, instances: dict[str, int]) -> None:
    rates: dict[tuple[str, str], list[float]] = {(peer, way): [] for peer, ways in WAYS.items() for way in ways}
    for _ in range(rounds):
        for (peer, way), found in rates.items():
            found.append(in_new_process(peer, way, instances[peer]))
    medians = {key: statistics.median(found) for key, found in rates.items()}
    best_dbos = max(median for (peer, _), median in medians.items() if peer == "dbos")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, DBOS {version('dbos')}, ", end="")
    print(f"{os.cpu_count()} cores; instances/s, median of {rounds} (least to most)")
    for (peer, way), found in rates.items():
        line = f"{peer:8}{way:15}{medians[peer, way]:8,.0f}  ({min(found):,.0f} to {max(found):,.0f})"
        if peer == "wakeful":
            line += f"  {medians[peer, way] / best_dbos:.1f} times DBOS at its best; the target is {TARGETS[way]}"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--instances", type=int, default=10_000, help="for Wakeful")
    parser.add_argument("--dbos-instances", type=int, default=1_000)
    parser.add_argument("--measure", nargs=3, metavar=("PEER", "WAY", "INSTANCES"), help="one measurement alone")
    arguments = parser.parse_args()
    if not arguments.measure:
        compare(arguments.rounds, {"wakeful": arguments.instances, "dbos": arguments.dbos_instances})
        return
    peer, way, instances = arguments.measure
    # Beside this file, as the system's temporary folder may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".run-", dir=Path(__file__).parent) as folder:
        measure = measure_wakeful if peer == "wakeful" else measure_dbos
        print(measure(way, int(instances), Path(folder).absolute() / "bench.db"))


if __name__ == "__main__":
    main()
