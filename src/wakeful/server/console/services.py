"""Each service with its workers and its backlog; holding and releasing."""

from fastapi import Response

from wakeful.access import Role
from wakeful.server.auth import AuthRouter
from wakeful.server.console.fields import Checkbox, Text
from wakeful.server.console.rendering import done, render
from wakeful.server.request import AppRequest

router = AuthRouter()

MAX_SERVICES, MAX_COUNTED = 500, 1_000


@router.get("/services", Role.VIEWER)
def services_page(request: AppRequest) -> Response:
    workers = request.engine.monitor.workers()
    rows = request.engine.monitor.services(workers, MAX_SERVICES, MAX_COUNTED)
    rows.sort(key=lambda row: (not row.hold, row.state != "unserved", -row.incidents))
    return render(
        request, "services.html", services=rows[:MAX_SERVICES], workers=list(workers), max_counted=MAX_COUNTED
    )


@router.post("/services/hold", Role.OPERATOR)
def hold(request: AppRequest, name: Text = "", reason: Text = "") -> Response:
    request.note(reason, target=name)
    held = request.engine.hold(name.strip(), reason=reason.strip() or None, user=request.caller.name)
    is_known = held.waiting or request.engine.monitor.is_served(held.service)
    doubt = "" if is_known else " No worker serves that name and no call waits for it, so check its spelling."
    return done(request, f"Calls to {held.service} are held.{doubt}", "/services")


@router.post("/services/release", Role.OPERATOR)
def release(request: AppRequest, name: Text = "", at_once: Checkbox = False, seen: Text = "") -> Response:
    request.note("at once" if at_once else "", target=name)
    left = request.engine.release(name, at_once=at_once, user=request.caller.name, if_reason=seen or None)
    if left is None:
        return done(request, f"{name} is released.", "/services")
    return done(request, f"The calls to {name} are going out at a rising rate. {left.if_still_failing}", "/services")
