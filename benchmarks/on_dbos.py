"""The workloads on DBOS, in each of its ways of running a workflow."""

import asyncio
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from places import Place
from timing import AT_ONCE, SERVICE_TIME, TIMEOUT, latency, rate

THREADS = {"sqlite": 1, "postgresql": 8}
"""More make it slower."""


@contextmanager
def configured(place: Place) -> Iterator[type]:
    from dbos import DBOS

    settings = {"enable_otlp": False, "log_level": "ERROR", "max_executor_threads": THREADS[place.kind]}
    if place.schema:
        settings["dbos_system_schema"] = place.schema
    else:
        with closing(sqlite3.connect(place.url.removeprefix("sqlite:///"))) as db:
            db.execute("PRAGMA journal_mode = WAL")  # Faster than its default, and the file remembers it.
            assert db.execute("PRAGMA synchronous").fetchone() == (2,), "DBOS would not be fully synced"
    DBOS(config={"name": "bench", "system_database_url": place.url, **settings})
    try:
        yield DBOS
    finally:
        DBOS.destroy()


def in_a_row(way: str, instances: int, place: Place) -> float:
    with configured(place) as dbos:

        @dbos.step()
        def service(x: int) -> dict[str, int]:
            return {"x": x + 1}

        @dbos.workflow()
        def workflow(x: int) -> int:
            for _ in range(3):
                x = service(x)["x"]
            return x

        dbos.launch()
        queue = dbos.register_queue("bench", polling_interval_sec=0.01) if way == "queue" else None

        def run(count: int) -> None:
            if way == "call":
                with ThreadPoolExecutor(THREADS[place.kind]) as pool:
                    results = list(pool.map(workflow, range(count)))
            else:
                begin = queue.enqueue if queue else dbos.start_workflow
                handles = [begin(workflow, n) for n in range(count)]
                results = [handle.get_result(polling_interval_sec=0.01) for handle in handles]
            assert results == list(range(3, count + 3))

        def run_one() -> None:
            """On the caller's own thread, which is its shortest way."""
            assert workflow(0) == 3

        return latency(run_one) if way == "latency" else rate(run, instances)


def in_branches(way: str, instances: int, place: Place) -> float:
    """Its timeouts are only kept in memory, which spares it the writes of Wakeful's timers."""
    with configured(place) as dbos:

        @dbos.step()
        async def service(x: int) -> int:
            await asyncio.wait_for(asyncio.sleep(SERVICE_TIME), TIMEOUT)
            return x + 1

        @dbos.workflow()
        async def workflow(x: int) -> list[int]:
            return await asyncio.gather(service(x), service(x), service(x))

        async def run(count: int) -> None:
            places = asyncio.Semaphore(AT_ONCE if way == "many at once" else AT_ONCE // 20)

            async def one(x: int) -> list[int]:
                async with places:
                    return await workflow(x)

            assert await asyncio.gather(*map(one, range(count))) == [[n + 1] * 3 for n in range(count)]

        dbos.launch()
        # Closing the loop would shut down DBOS's threads, so that comes last.
        with asyncio.Runner() as runner:
            return rate(lambda count: runner.run(run(count)), instances)
