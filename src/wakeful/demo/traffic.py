"""The shop at work, for the console: orders keep coming, and an outage has left some to repair."""

import itertools
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeful import Engine, Process
from wakeful.demo.shop import CHARGE, LATENCY, MODEL, Shop, place_orders

PAST, STRIDE = timedelta(minutes=15), timedelta(seconds=15)
PAST_OUTAGE = (timedelta(minutes=5), timedelta(minutes=3))
"""How long ago it began and ended."""
OUTAGE_AFTER, OUTAGE_LASTS = 300, 30
"""In seconds. Once all is repaired, the payment service goes down again."""
MAIL = "demo.mail"
COMPLAINTS = {"order-12": "It arrived broken.", "order-31": "It is the wrong size.", "order-44": "It came a week late."}


class _LateClock:
    """It catches up in strides, so that the shop has a past when the console opens."""

    behind = PAST

    def now(self) -> datetime:
        return datetime.now(UTC) - self.behind


@contextmanager
def open_shop() -> Iterator[Engine]:
    """Its worker runs, on a temporary database."""
    shop, clock, closing, numbers = Shop(), _LateClock(), threading.Event(), itertools.count(1)
    # With a hold, the engine would ride the outage out and leave nothing to do.
    holds = {"services": {CHARGE: {"enabled": False}}}
    with (
        TemporaryDirectory(prefix="wakeful-demo-") as folder,
        Engine(f"sqlite:///{folder}/demo.db", clock, create=True, routing=False, holds=holds) as engine,
    ):
        engine.include(shop.services)
        for name in (MAIL, "demo.repay", "demo.count-stock", "demo.forecast", "demo.buy"):
            engine.service(name)(lambda call: None)
        engine.deploy(MODEL, Path(__file__).with_name("refund.bpmn"), _restock())
        _simulate_history(engine, shop, clock, numbers)
        customers = threading.Thread(target=_keep_ordering, args=(engine, shop, numbers, closing))
        with engine.running():
            customers.start()
            try:
                yield engine
            finally:
                closing.set()
                customers.join()


def _restock() -> Process:
    restock = Process("demo-restock")
    with restock.parallel():
        with restock.branch():
            restock.call("demo.count-stock", id="count the stock")
        with restock.branch():
            restock.call("demo.forecast", id="forecast sales")
    restock.call("demo.buy", id="order more")
    restock.sleep(timedelta(seconds=20), id="delivery")
    restock.notify(MAIL, id="tell the warehouse")
    return restock


def _simulate_history(engine: Engine, shop: Shop, clock: _LateClock, numbers: Iterator[int]) -> None:
    engine.schedule("demo-restock", "demo-restock", every="1 minute", user="demo")
    engine.schedule("demo-nightly-preview", "job:resume", cron="30 2 * * *", timezone="Europe/Berlin", user="demo")
    shop.payments.latency = 0
    while clock.behind:
        clock.behind -= STRIDE
        if clock.behind == PAST_OUTAGE[0]:
            shop.payments.go_down()
            engine.hold(MAIL, reason="the mail provider is being moved", user="demo")
        elif clock.behind == PAST_OUTAGE[1]:
            shop.payments.come_back()
        place_orders(engine, list(itertools.islice(numbers, random.randint(11, 19))))
        engine.run_until_idle()
    shop.payments.latency = LATENCY
    for key, complaint in COMPLAINTS.items():
        engine.start("demo-refund", {"complaint": complaint, "amount": 10 + len(complaint)}, key=key)


def _keep_ordering(engine: Engine, shop: Shop, numbers: Iterator[int], closing: threading.Event) -> None:
    quiet_for = 0
    while not closing.wait(1):
        place_orders(engine, list(itertools.islice(numbers, random.randint(0, 2))))
        is_in_trouble = quiet_for < OUTAGE_AFTER and engine.incidents(limit=1, service=CHARGE).items
        quiet_for = 0 if is_in_trouble else quiet_for + 1
        if quiet_for == OUTAGE_AFTER:
            shop.payments.go_down()
        elif quiet_for == OUTAGE_AFTER + OUTAGE_LASTS:
            shop.payments.come_back()
            quiet_for = 0
