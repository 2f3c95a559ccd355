"""The services that order.bpmn calls, and the world outside that they talk to."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from wakeful import Call, Engine, Fault, Registry

MODEL = Path(__file__).with_name("order.bpmn")
LATENCY = 0.06
"""Seconds for a card payment."""
DECLINED_CARD = "expired"
CHARGE = "demo.charge"
LOST_ANSWERS = 8


@dataclass(frozen=True, slots=True)
class Charge:
    order: str
    amount: Decimal


class PaymentProvider:
    """Like a real one, it answers a repeated idempotency key with the first receipt and takes no money again."""

    def __init__(self) -> None:
        self.charges: dict[str, Charge] = {}
        self.latency = LATENCY
        self.refused = 0
        """The calls that it has had since it last went down."""
        self._lock = threading.Lock()
        self._is_up = True
        self._answers_to_lose = 0

    def go_down(self) -> None:
        """The worst way: the last few payments are taken, but their answers never leave."""
        self._is_up, self._answers_to_lose, self.refused = False, LOST_ANSWERS, 0

    def come_back(self) -> None:
        self._is_up = True

    def charge(self, idempotency_key: str, order: str, card: str, amount: Decimal) -> str:
        if self._is_up:
            time.sleep(self.latency)
            if card == DECLINED_CARD:
                raise Fault("DECLINED", "the card has expired")
            self.charges.setdefault(idempotency_key, Charge(order, amount))
            return f"receipt-{idempotency_key}"
        with self._lock:
            self.refused += 1
            if self._answers_to_lose and card != DECLINED_CARD and idempotency_key not in self.charges:
                self._answers_to_lose -= 1
                self.charges[idempotency_key] = Charge(order, amount)
        raise ConnectionError("the payment service does not answer")


class Shop:
    def __init__(self) -> None:
        self.payments = PaymentProvider()
        self.reservations: list[str] = []
        self.services = Registry()
        self.services.service("demo.reserve")(self._reserve)
        self.services.service(CHARGE, retries=2, backoff=0.2)(self._charge)
        self.services.service("demo.ship")(self._ship)
        self.services.service("demo.release")(self._release)

    def _reserve(self, call: Call) -> dict[str, Any]:
        self.reservations.append(call.instance_id)
        return {"reserved": True}

    def _charge(self, call: Call) -> dict[str, Any]:
        card, total = call.variables["card"], call.variables["total"]
        return {"receipt": self.payments.charge(call.idempotency_key, call.instance_id, card, total)}

    def _ship(self, call: Call) -> dict[str, Any]:
        return {"parcel": f"parcel-{call.key}"}

    def _release(self, call: Call) -> dict[str, Any]:
        return {"reserved": False}


def place_orders(engine: Engine, numbers: Sequence[int]) -> list[str]:
    return engine.start_many("demo-order", map(_order, numbers), keys=[f"order-{number}" for number in numbers])


def _order(number: int) -> dict[str, Any]:
    cents = 995 + number * 3_713 % 14_000
    return {"total": Decimal(cents).scaleb(-2), "card": DECLINED_CARD if number % 25 == 7 else "valid"}
