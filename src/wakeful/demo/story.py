"""The demo, scene by scene."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from wakeful import Engine, Hold, Instance, ResumeReport, Status
from wakeful.demo.reconcile import Healing, Reconciliation, reconcile
from wakeful.demo.shop import CHARGE, Shop, order

MODEL = Path(__file__).with_name("order.bpmn")
PROCESS = "demo-order"
BEFORE_OUTAGE = range(1, 181)
DURING_OUTAGE = range(181, 301)
UNWATCHED_FIRST, UNWATCHED_REST = range(301, 311), range(311, 401)
LOST_ANSWERS = 8
QUICK_HOLD = {"failing_for": 0, "probe_every": 0.3, "max_probe_every": 0.3, "release_rate": 20, "double_every": 0.2}
"""The defaults take minutes, as a real outage does."""
STAYS_DOWN = 1.0
WAIT_TIMEOUT = 60
"""Seconds to wait for one order."""


class Narrator(Protocol):
    def title(self, text: str, *lines: str) -> None: ...

    def scene(self, text: str) -> None: ...

    def tell(self, text: str) -> None: ...

    def progress(self) -> AbstractContextManager[Callable[[int, int], None]]: ...


def play(url: str | None, narrator: Narrator) -> Reconciliation:
    """With no URL, the database is a temporary one, whatever the environment names."""
    with TemporaryDirectory(prefix="wakeful-demo-") as folder:
        return _Story(f"sqlite:///{folder}/demo.db" if url is None else url, narrator).play()


class _Story:
    def __init__(self, url: str, narrator: Narrator) -> None:
        self._url, self._narrator = url, narrator
        self._shop = Shop()
        self._ids: list[str] = []

    def play(self) -> Reconciliation:
        with self._new_engine(heals=False) as engine:
            engine.deploy(MODEL)
            self._narrator.title(
                "Wakeful demo: a shop loses its payment service",
                f"Each order runs {MODEL.name}: reserve the stock, charge the card, ship.",
            )
            with engine.running():
                self._ordinary_day(engine)
                suspended = self._outage(engine)
        # All that the second engine knows of the orders is what the first one stored.
        with self._new_engine(heals=False) as engine:
            preview, changed = self._preview(engine, suspended)
            with engine.running():
                resume = self._resume(engine, preview)
        with self._new_engine(heals=True) as engine, engine.running():
            healing = self._healing(engine, self._unwatched_outage(engine))
            return reconcile(engine, self._shop, self._ids, preview, changed, resume, healing)

    def _ordinary_day(self, engine: Engine) -> None:
        self._narrator.scene(f"{len(BEFORE_OUTAGE)} orders come in")
        self._narrator.tell(f"{_tally(self._take_orders(engine, BEFORE_OUTAGE))}.")

    def _outage(self, engine: Engine) -> list[str]:
        self._narrator.scene(f"The payment service goes down, and {len(DURING_OUTAGE)} more come in")
        self._shop.payments.go_down(LOST_ANSWERS)
        orders = self._take_orders(engine, DURING_OUTAGE)
        suspended = [each for each in orders if each.status is Status.SUSPENDED]
        for incident in suspended[0].incidents if suspended else ():
            self._narrator.tell(f'{_tally(orders)} at "{incident.element}" after {incident.tries} tries each.')
        self._narrator.tell(f"The dead service has had {self._shop.payments.refused} calls.")
        for cause in engine.causes(1, service=CHARGE):
            self._narrator.tell(f"They have one cause. {cause.text}")
        ids = [each.id for each in suspended]
        unanswered = sum(charge.order in ids for charge in self._shop.payments.charges.values())
        self._narrator.tell(f"Worse, it charged {unanswered} of their cards and never said so.")
        return ids

    def _preview(self, engine: Engine, suspended: list[str]) -> tuple[ResumeReport, int]:
        self._narrator.scene("It comes back. The engine is restarted, and a resume is simulated")
        self._shop.payments.come_back()
        before = {id: engine.history(id) for id in suspended}
        preview = engine.resume(suspended)
        changed = sum(engine.history(id) != history for id, history in before.items())
        self._narrator.tell(f"{len(preview.would_resume)} would be resumed; {changed} changed so far.")
        return preview, changed

    def _resume(self, engine: Engine, preview: ResumeReport) -> ResumeReport:
        self._narrator.scene("The real resume: each order goes on from the step that failed")
        with self._narrator.progress() as advance:
            report = engine.resume(job=preview.job_id, simulate=False, on_progress=advance)
        # Recovered means that the failed step has succeeded. The steps after it may still be under way.
        for id in report.recovered:
            engine.wait(id, WAIT_TIMEOUT)
        self._narrator.tell(f"{len(report.recovered)} recovered, {len(report.failed_again)} failed again.")
        return report

    def _unwatched_outage(self, engine: Engine) -> list[str]:
        self._narrator.scene("It goes down again, at night. This time the engine may heal by itself")
        self._shop.payments.go_down(LOST_ANSWERS)
        first = self._start(engine, UNWATCHED_FIRST)
        self._narrator.tell(
            f"The first orders fail as before: {_tally([engine.wait(id, WAIT_TIMEOUT) for id in first])}."
        )
        rest = self._start(engine, UNWATCHED_REST)
        _wait_until(lambda: _hold_on_payments(engine))
        time.sleep(STAYS_DOWN)
        if hold := _hold_on_payments(engine):
            self._narrator.tell(
                f"{len(rest)} more come in, and the engine holds the service: {hold.waiting} calls wait."
            )
        self._narrator.tell(f"It has had {self._shop.payments.refused} calls in this outage, the probes included.")
        return first + rest

    def _healing(self, engine: Engine, ids: list[str]) -> Healing:
        self._narrator.scene("It comes back. A probe passes, and the backlog goes out ever faster")
        refused = self._shop.payments.refused
        self._shop.payments.come_back()
        with self._narrator.progress() as advance:
            unfinished = set(ids)

            def is_over() -> bool:
                unfinished.difference_update([id for id in unfinished if engine.instance(id).ended_at])
                advance(len(ids) - len(unfinished), len(ids))
                return not (unfinished or _hold_on_payments(engine))

            _wait_until(is_over)
        events = [event for id in ids for event in engine.history(id)]
        suspended = sum(event.kind == "incident" for event in events)
        completed = sum(engine.instance(id).status is Status.COMPLETED for id in ids)
        self._narrator.tell(f"{completed} completed, also the {suspended} that had suspended.")
        return Healing(ids, completed, refused, sum("job" in event.detail for event in events))

    def _start(self, engine: Engine, numbers: range) -> list[str]:
        ids = engine.start_many(PROCESS, map(order, numbers), keys=[f"order-{number}" for number in numbers])
        self._ids += ids
        return ids

    def _take_orders(self, engine: Engine, numbers: range) -> list[Instance]:
        ids, orders = self._start(engine, numbers), []
        with self._narrator.progress() as advance:
            for id in ids:
                orders.append(engine.wait(id, WAIT_TIMEOUT))
                advance(len(orders), len(ids))
        return orders

    def _new_engine(self, heals: bool) -> Engine:
        holds = {"services": {CHARGE: {"enabled": heals, **QUICK_HOLD}}}
        engine = Engine(self._url, create=True, routing=False, holds=holds, watchdog={"enabled": False})
        engine.include(self._shop.services)
        return engine


def _hold_on_payments(engine: Engine) -> Hold | None:
    return next((hold for hold in engine.holds() if hold.service == CHARGE), None)


def _wait_until(condition: Callable[[], object]) -> None:
    """If it never holds, the account will show that."""
    deadline = time.monotonic() + WAIT_TIMEOUT
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def _tally(orders: list[Instance]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(each.status for each in orders).items())
