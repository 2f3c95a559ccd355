"""Each service with its workers and its backlog; holding and releasing."""

from collections import Counter
from dataclasses import dataclass

from fastapi import Request, Response

from wakeful.access import Role
from wakeful.bus.router import BUILT_IN
from wakeful.core.data.effects import service_queue
from wakeful.engine.base import environment_of
from wakeful.recovery.holds import Hold
from wakeful.reserved_names import OWN
from wakeful.server.audit import note
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console.fields import Text, Tick
from wakeful.server.console.rendering import done, render
from wakeful.store.queries.metrics import Backlog

router = auth_router()

MAX_SERVICES, MAX_COUNTED = 500, 1_000
_PREFIX = service_queue("")


@dataclass(frozen=True, slots=True)
class ServiceRow:
    name: str
    workers: int
    backlog: Backlog
    incidents: int
    hold: Hold | None

    @property
    def state(self) -> str:
        return (
            self.hold.state
            if self.hold
            else "serving"
            if self.workers
            else "unserved"
            if self.backlog.ready
            else "idle"
        )


@router.get("/services")
@needs(Role.VIEWER)
def services_page(request: Request, engine: TheEngine) -> Response:
    environment = environment_of(engine)
    workers, backlogs = (
        environment.store.workers.alive(),
        environment.store.gauges.backlogs(environment.now(), MAX_COUNTED),
    )
    served = Counter(queue for queues in workers.values() for queue in queues)
    holds, incidents = {hold.service: hold for hold in engine.holds()}, Counter[str]()
    for cause in engine.causes(MAX_SERVICES):
        incidents[cause.service or ""] += cause.count
    names = {queue.removeprefix(_PREFIX) for queue in (*served, *backlogs) if queue.startswith(_PREFIX)}
    rows = [
        ServiceRow(
            name,
            served[_PREFIX + name],
            backlogs.get(_PREFIX + name, Backlog(0, None)),
            incidents[name],
            holds.get(name),
        )
        for name in sorted((names | holds.keys() | incidents.keys()) - {"", *BUILT_IN})
        if not name.startswith(OWN)
    ]
    rows.sort(key=lambda row: (not row.hold, row.state != "unserved", -row.incidents))
    return render(
        request, "services.html", services=rows[:MAX_SERVICES], workers=list(workers), max_counted=MAX_COUNTED
    )


@router.post("/services/hold")
@needs(Role.OPERATOR)
def hold(request: Request, engine: TheEngine, caller: Caller, name: Text = "", reason: Text = "") -> Response:
    note(request, target=name, detail=reason)
    held = engine.hold(name.strip(), reason=reason.strip() or None, user=caller.name)
    is_known = held.waiting or service_queue(held.service) in environment_of(engine).store.workers.served_queues()
    doubt = "" if is_known else " No worker serves that name and no call waits for it, so check its spelling."
    return done(request, f"Calls to {held.service} are held.{doubt}", "/services")


@router.post("/services/release")
@needs(Role.OPERATOR)
def release(
    request: Request, engine: TheEngine, caller: Caller, name: Text = "", at_once: Tick = False, seen: Text = ""
) -> Response:
    note(request, target=name, detail="at once" if at_once else "")
    left = engine.release(name, at_once=at_once, user=caller.name, if_reason=seen or None)
    said = f"The calls to {name} are going out at a rising rate. {left.outlook}" if left else f"{name} is released."
    return done(request, said, "/services")
