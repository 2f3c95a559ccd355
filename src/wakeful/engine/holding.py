"""The Engine's holds."""

from datetime import datetime

from wakeful.core.data.effects import STEP_QUEUE, service_queue
from wakeful.engine.base import EngineBase
from wakeful.recovery.holds import Hold, Holder
from wakeful.runtime.base.arguments import flag, optional_text
from wakeful.runtime.breaker.policy import next_turn
from wakeful.values import check_name


class Holding(EngineBase):
    def _wire(self) -> None:
        self._holder = Holder(self._environment, self._host)
        self._host.resumer = self._holder.resume
        super()._wire()

    def hold(self, service: str, *, reason: str | None = None, user: str | None = None) -> Hold:
        """Keep every worker from calling the service until `release`. Calls that are under way finish."""
        service, reason = check_name(service, "a service's name"), check_name(reason, "reason") if reason else None
        return self._holder.hold(service, reason, self._environment.user(user))

    def release(
        self, service: str, *, at_once: bool = False, user: str | None = None, if_reason: str | None = None
    ) -> Hold | None:
        """Have the workers let the backlog go at a rising rate. Gives the hold, unless that has ended it.

        `at_once` ends it in any case: no rate is kept to, and no suspended instance is resumed. With `if_reason`,
        it raises Conflict if a person holds the service for another `reason` by now.
        """
        service, at_once = check_name(service, "a service's name"), flag(at_once, "at_once")
        return self._holder.release(
            service, at_once, self._environment.user(user), optional_text(if_reason, "if_reason")
        )

    def holds(self) -> list[Hold]:
        """The services that are held or being released, by name."""
        return self._holder.holds()

    def next_due(self) -> datetime | None:
        """When the next timer falls due, or the next retry, probe or release of one of this program's services."""
        store, now, services = self._environment.store, self._environment.now(), set(self.served())
        times = []
        for service, gate in store.holds.gates().items():
            turn = next_turn(gate)
            if service in services and gate.state != "open" and (turn is None or turn > now):
                services.remove(service)
                times.append(turn)
        times.append(store.next_due([STEP_QUEUE, *map(service_queue, services)], now))
        return min(filter(None, times), default=None)
