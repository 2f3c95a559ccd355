"""The shop at work, for the console: orders keep coming, and an outage has left some to repair."""

import itertools
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeful import Engine, Process
from wakeful.demo.shop import CHARGE, Shop, order
from wakeful.demo.story import LOST_ANSWERS, MODEL, PATIENCE, PROCESS

BEFORE_OUTAGE, DURING_OUTAGE = 60, 120
BEAT, MOST_IN_A_BEAT = 0.5, 5
OUTAGE_AFTER, OUTAGE_LASTS = 600, 40
"""In beats. Once all is repaired, the payment service goes down again."""
MAIL = "demo.mail"
COMPLAINTS = {"order-12": "It arrived broken.", "order-31": "It is the wrong size.", "order-44": "It came a week late."}


@contextmanager
def open_shop(url: str | None) -> Iterator[Engine]:
    """Its worker runs. With no URL, the database is a temporary one, whatever the environment names."""
    shop, closing = Shop(), threading.Event()
    with (
        TemporaryDirectory(prefix="wakeful-demo-") as folder,
        _new_engine(url or f"sqlite:///{folder}/demo.db") as engine,
    ):
        engine.include(shop.services)
        for name in (MAIL, "demo.repay", "demo.count-stock", "demo.forecast", "demo.buy"):
            engine.service(name)(lambda call: None)
        engine.deploy(MODEL, Path(__file__).with_name("refund.bpmn"), _restock())
        numbers = itertools.count(1)
        with engine.running():
            _set_the_scene(engine, shop, numbers)
            customers = threading.Thread(target=_keep_ordering, args=(engine, shop, numbers, closing))
            customers.start()
            try:
                yield engine
            finally:
                closing.set()
                customers.join()


def _new_engine(url: str) -> Engine:
    # With holds, the engine would ride the outage out and leave nothing to do.
    holds = {"services": {CHARGE: {"enabled": False}}}
    return Engine(url, create=True, routing=False, holds=holds)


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


def _set_the_scene(engine: Engine, shop: Shop, numbers: Iterator[int]) -> None:
    for id in _take_orders(engine, numbers, BEFORE_OUTAGE):
        engine.wait(id, PATIENCE)
    shop.payments.go_down(LOST_ANSWERS)
    for id in _take_orders(engine, numbers, DURING_OUTAGE):
        engine.wait(id, PATIENCE)
    shop.payments.come_back()
    for key, complaint in COMPLAINTS.items():
        engine.start("demo-refund", {"complaint": complaint, "amount": 10 + len(complaint)}, key=key)
    engine.hold(MAIL, reason="the mail provider is being moved", user="demo")
    engine.schedule("demo-restock", "demo-restock", every="30 seconds", user="demo")
    engine.run_schedule_now("demo-restock", user="demo")
    engine.schedule("demo-nightly-preview", "job:resume", cron="30 2 * * *", timezone="Europe/Berlin", user="demo")


def _keep_ordering(engine: Engine, shop: Shop, numbers: Iterator[int], closing: threading.Event) -> None:
    quiet_beats = 0
    while not closing.wait(BEAT):
        _take_orders(engine, numbers, random.randint(0, MOST_IN_A_BEAT))
        is_in_trouble = quiet_beats < OUTAGE_AFTER and engine.incidents(limit=1, service=CHARGE).items
        quiet_beats = 0 if is_in_trouble else quiet_beats + 1
        if quiet_beats == OUTAGE_AFTER:
            shop.payments.go_down(LOST_ANSWERS)
        elif quiet_beats == OUTAGE_AFTER + OUTAGE_LASTS:
            shop.payments.come_back()
            quiet_beats = 0


def _take_orders(engine: Engine, numbers: Iterator[int], count: int) -> list[str]:
    some = list(itertools.islice(numbers, count))
    return engine.start_many(PROCESS, map(order, some), keys=[f"order-{number}" for number in some])
