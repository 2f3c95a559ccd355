"""What the engine says became of the orders, held against the shop's own books."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from wakeful import Engine, ResumeReport, Status
from wakeful.demo.shop import Shop


@dataclass(frozen=True, slots=True)
class Healing:
    """The outage that nobody watched."""

    ids: list[str]
    completed: int
    calls_while_down: int
    resumed_by_hand: int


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


def reconcile(
    engine: Engine,
    shop: Shop,
    ids: list[str],
    preview: ResumeReport,
    changed_by_preview: int,
    resume: ResumeReport,
    healing: Healing,
) -> Reconciliation:
    """Counts only these orders: a database that the user named may hold others."""
    orders = {id: engine.instance(id) for id in ids}
    events = {id: {(event.kind, event.element) for event in engine.history(id)} for id in ids}
    shipped = [orders[id] for id in ids if ("entered", "shipped") in events[id]]
    charges = [charge for charge in shop.payments.charges.values() if charge.order in orders]
    charges_per_order = Counter(charge.order for charge in charges)
    return Reconciliation(
        orders=len(orders),
        completed=sum(order.status is Status.COMPLETED for order in orders.values()),
        shipped=len(shipped),
        declined=sum(("entered", "declined") in each for each in events.values()),
        suspended=sum(("incident", "charge") in events[id] for id in events.keys() - healing.ids),
        previewed=len(preview.would_resume),
        changed_by_preview=changed_by_preview,
        recovered=len(resume.recovered),
        paid=sum((order.variables["total"] for order in shipped), Decimal()),
        taken=sum((charge.amount for charge in charges), Decimal()),
        charged=len(charges_per_order),
        charged_twice=sum(count > 1 for count in charges_per_order.values()),
        reservations=sum(id in orders for id in shop.reservations),
        last_order=(resume.recovered or ids)[-1],
        unwatched=len(healing.ids),
        healed=healing.completed - healing.resumed_by_hand,
        calls_while_down=healing.calls_while_down,
    )
