"""The demo, scene by scene."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from wakeful import Engine, Instance, ResumeReport, Status
from wakeful.demo.account import Account, draw_up
from wakeful.demo.shop import Shop, order

MODEL = Path(__file__).with_name("order.bpmn")
PROCESS = "demo-order"
BEFORE_OUTAGE = range(1, 181)
DURING_OUTAGE = range(181, 301)
LOST_ANSWERS = 8
PATIENCE = 60
"""Seconds to wait for one order."""


class Narrator(Protocol):
    def title(self, text: str, *lines: str) -> None: ...

    def scene(self, text: str) -> None: ...

    def tell(self, text: str) -> None: ...

    def progress(self) -> AbstractContextManager[Callable[[int, int], None]]: ...


def play(url: str | None, narrator: Narrator) -> Account:
    """With no URL, the database is a temporary one, whatever the environment names."""
    with TemporaryDirectory(prefix="wakeful-demo-") as folder:
        return _Story(f"sqlite:///{folder}/demo.db" if url is None else url, narrator).play()


class _Story:
    def __init__(self, url: str, narrator: Narrator) -> None:
        self._url, self._narrator = url, narrator
        self._shop = Shop()
        self._ids: list[str] = []

    def play(self) -> Account:
        with self._new_engine() as engine:
            engine.deploy(MODEL)
            self._narrator.title(
                "Wakeful demo: a shop loses its payment service",
                f"Each order runs {MODEL.name}: reserve the stock, charge the card, ship.",
            )
            with engine.running():
                self._ordinary_day(engine)
                suspended = self._outage(engine)
        # All that the second engine knows of the orders is what the first one stored.
        with self._new_engine() as engine:
            preview, changed = self._preview(engine, suspended)
            with engine.running():
                resume = self._resume(engine, preview)
            return draw_up(engine, self._shop, self._ids, preview, changed, resume)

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
            self._narrator.tell(incident.cause)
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
            engine.wait(id, PATIENCE)
        self._narrator.tell(f"{len(report.recovered)} recovered, {len(report.failed_again)} failed again.")
        return report

    def _take_orders(self, engine: Engine, numbers: range) -> list[Instance]:
        ids = engine.start_many(PROCESS, map(order, numbers), keys=[f"order-{number}" for number in numbers])
        self._ids += ids
        orders = []
        with self._narrator.progress() as advance:
            for id in ids:
                orders.append(engine.wait(id, PATIENCE))
                advance(len(orders), len(ids))
        return orders

    def _new_engine(self) -> Engine:
        engine = Engine(self._url, create=True, routing=False)
        engine.include(self._shop.services)
        return engine


def _tally(orders: list[Instance]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(each.status for each in orders).items())
