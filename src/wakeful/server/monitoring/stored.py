"""The metrics that are read from the database at each scrape, and so are the same from every program."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import product

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wakeful import Status
from wakeful.engine import Engine
from wakeful.engine.monitor import Monitor
from wakeful.errors import StoreError
from wakeful.telemetry.redaction import hidden

log = logging.getLogger("wakeful")

MAX_CAUSES = 50
MAX_LABEL = 100

_Samples = Mapping[tuple[str, ...], float]


class StoredGauges(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._monitor = engine, engine.monitor

    def collect(self) -> Iterable[Metric]:
        now = self._engine.queries.now()
        try:
            metrics = [*self._work(now), *self._failures(), *self._instances(now)]
        except StoreError as error:
            log.warning("the metrics lack those of the database: %s", error)
            metrics = []
        return [*metrics, _gauge("database_up", "Whether this scrape could read it.", (), {(): bool(metrics)})]

    def _work(self, now: datetime) -> Iterator[Metric]:
        workers = self._monitor.workers()
        yield _gauge("workers", "Workers that are alive.", (), {(): len(workers)})
        # An empty queue reads 0, where a missing series would break a graph.
        queues = self._monitor.backlogs(workers)
        yield _gauge(
            "backlog",
            f"Work that is due and that no worker holds, counted up to {Monitor.max_counted:,} in each queue.",
            ("queue",),
            {(queue,): backlog.ready for queue, backlog in queues.items()},
        )
        yield _gauge(
            "oldest_wait_seconds",
            "How long the oldest of that work has been due.",
            ("queue",),
            {(queue,): _age(backlog.since, now) for queue, backlog in queues.items()},
        )

    def _failures(self) -> Iterator[Metric]:
        largest, others = self._monitor.largest_causes(MAX_CAUSES)
        causes: dict[tuple[str, ...], float] = {
            (sample.cause_id, _label(sample.service or ""), _label(sample.code)): count for sample, count in largest
        }
        yield _gauge(
            "incidents",
            f"Open incidents, up to {Monitor.max_counted:,} in all. Past the {MAX_CAUSES} largest, the cause is other.",
            ("cause", "service", "code"),
            causes | {("other", "", ""): others},
        )
        yield _gauge(
            "held_services",
            "1 for each service that is held or being released.",
            ("service", "state"),
            dict.fromkeys(self._monitor.held_services().items(), 1),
        )

    def _instances(self, now: datetime) -> Iterator[Metric]:
        oldest = self._monitor.oldest_running()
        totals: Counter[tuple[str, str]] = Counter()
        for each in self._engine.statistics():
            totals[each.process, Status.ACTIVE] += each.running
            totals[each.process, Status.COMPLETED] += each.completed
            totals[each.process, Status.CANCELLED] += each.cancelled
        yield _gauge(
            "instances_running",
            "Instances that have not ended, with the suspended ones.",
            ("process",),
            {(process,): totals[process, Status.ACTIVE] for process in oldest},
        )
        ended = CounterMetricFamily(
            "wakeful_instances_ended", "Instances that have ended, with the purged ones.", labels=("process", "status")
        )
        for labels in product(oldest, (Status.COMPLETED.value, Status.CANCELLED.value)):
            ended.add_metric(labels, totals[labels])
        yield ended
        yield _gauge(
            "oldest_instance_seconds",
            "The age of the oldest instance that has not ended.",
            ("process",),
            {(process,): _age(started, now) for process, started in oldest.items()},
        )


def _gauge(name: str, description: str, labels: tuple[str, ...], samples: _Samples) -> Metric:
    family = GaugeMetricFamily(f"wakeful_{name}", description, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


def _age(moment: datetime | None, now: datetime) -> float:
    return max(0, (now - moment).total_seconds()) if moment else 0


def _label(text: str) -> str:
    """For text that a service or a variable may have given."""
    return hidden(text)[:MAX_LABEL]
