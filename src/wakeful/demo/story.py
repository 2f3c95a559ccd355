"""The demo, scene by scene. At its end, what the engine says of the orders is held against the shop's own books."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Protocol

from wakeful import Engine, Hold, Instance, ResumeReport, Status
from wakeful.demo.shop import CHARGE, MODEL, Shop, place_orders

BEFORE_OUTAGE = range(1, 181)
DURING_OUTAGE = range(181, 301)
UNWATCHED_FIRST, UNWATCHED_REST = range(301, 311), range(311, 401)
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


@dataclass(frozen=True, slots=True)
class Reconciliation:
    orders: int
    completed: int
    shipped: int
    declined: int
    suspended: int
    """Those before the second outage whose history has an incident."""
    previewed: int
    changed_by_preview: int
    recovered: int
    paid: Decimal
    """The totals of the shipped orders."""
    taken: Decimal
    """By the payment provider's books, as are the next two."""
    charged: int
    charged_twice: int
    reservations: int
    last_order: str
    unwatched: int
    """The orders of the second outage."""
    healed: int
    calls_while_down: int

    @property
    def checks(self) -> dict[str, bool]:
        return {
            "Every order was shipped or declined": self.orders == self.completed == self.shipped + self.declined,
            "The preview changed nothing, and the resume recovered all it listed": (
                not self.changed_by_preview and 0 < self.suspended == self.previewed == self.recovered
            ),
            "After the second outage, all finished with no operator": 0 < self.unwatched == self.healed,
            "No finished step ran again": self.reservations == self.orders,
            "No order was charged twice": not self.charged_twice,
            "The payment provider's books agree, to the cent": (self.charged, self.taken) == (self.shipped, self.paid),
        }

    @property
    def adds_up(self) -> bool:
        return all(self.checks.values())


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
            unwatched = self._unwatched_outage(engine)
            healed = self._healing(engine, unwatched)
            return self._reconcile(engine, preview, changed, resume, unwatched, healed)

    def _ordinary_day(self, engine: Engine) -> None:
        self._narrator.scene(f"{len(BEFORE_OUTAGE)} orders come in")
        self._narrator.tell(f"{_tally(self._take_orders(engine, BEFORE_OUTAGE))}.")

    def _outage(self, engine: Engine) -> list[str]:
        self._narrator.scene(f"The payment service goes down, and {len(DURING_OUTAGE)} more come in")
        self._shop.payments.go_down()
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
        self._shop.payments.go_down()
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

    def _healing(self, engine: Engine, ids: list[str]) -> int:
        """How many have completed with no operator."""
        self._narrator.scene("It comes back. A probe passes, and the backlog goes out ever faster")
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
        return completed - sum("job" in event.detail for event in events)

    def _reconcile(
        self,
        engine: Engine,
        preview: ResumeReport,
        changed: int,
        resume: ResumeReport,
        unwatched: list[str],
        healed: int,
    ) -> Reconciliation:
        """Counts only these orders: a database that the user named may hold others."""
        orders = {id: engine.instance(id) for id in self._ids}
        events = {id: {(event.kind, event.element) for event in engine.history(id)} for id in orders}
        shipped = [orders[id] for id in orders if ("entered", "shipped") in events[id]]
        charges = [charge for charge in self._shop.payments.charges.values() if charge.order in orders]
        charges_per_order = Counter(charge.order for charge in charges)
        return Reconciliation(
            orders=len(orders),
            completed=sum(order.status is Status.COMPLETED for order in orders.values()),
            shipped=len(shipped),
            declined=sum(("entered", "declined") in each for each in events.values()),
            suspended=sum(("incident", "charge") in events[id] for id in events.keys() - unwatched),
            previewed=len(preview.would_resume),
            changed_by_preview=changed,
            recovered=len(resume.recovered),
            paid=sum((order.variables["total"] for order in shipped), Decimal()),
            taken=sum((charge.amount for charge in charges), Decimal()),
            charged=len(charges_per_order),
            charged_twice=sum(count > 1 for count in charges_per_order.values()),
            reservations=sum(id in orders for id in self._shop.reservations),
            last_order=(resume.recovered or self._ids)[-1],
            unwatched=len(unwatched),
            healed=healed,
            calls_while_down=self._shop.payments.refused,
        )

    def _start(self, engine: Engine, numbers: range) -> list[str]:
        ids = place_orders(engine, numbers)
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
