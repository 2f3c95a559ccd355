"""Finding instances, and all about one."""

from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.engine.base import environment_of
from wakeful.errors import UnknownInstance, UnreadableState
from wakeful.model import Group, Start
from wakeful.runtime import arguments
from wakeful.runtime.views import Instance
from wakeful.server.console.fields import KINDS, Number, shown
from wakeful.server.console.rendering import link, render
from wakeful.server.guard import Caller, TheAuditLog, TheEngine, guarded_router, needs

router = guarded_router()

MOST_WAITS, MOST_INCIDENTS, MOST_VARIABLES, MOST_CHILDREN, MOST_EVENTS = 20, 10, 200, 10, 300


@router.get("/instances")
@needs(Role.VIEWER)
def instances_page(
    request: Request,
    engine: TheEngine,
    q: str = "",
    process: str = "",
    status: str = "",
    element: str = "",
    parent: str = "",
    version: Number = None,
    cursor: str | None = None,
) -> Response:
    """`q` is a business key, or the id of an instance, of a resume, or of anything inside an instance."""
    store, text = environment_of(engine).store, q.strip()
    with suppress(UnknownInstance):  # Then it is a key.
        id = arguments.instance_id(text.partition("-")[0])
        if path := "/instances" if store.heads([id]) else "/resumes" if store.jobs.one(id) else None:
            return RedirectResponse(link(request, f"{path}/{id}"), 303)
    narrowing: dict[str, Any] = {"version": version, "element": element or None, "parent": parent or None}
    page = engine.search(process or None, status or None, text or None, cursor=cursor, **narrowing)
    return render(request, "instances.html", page=page, processes=store.browsing.processes())


@router.get("/instances/{id}")
@needs(Role.VIEWER)
def instance_page(
    request: Request, engine: TheEngine, caller: Caller, audit_log: TheAuditLog, id: str, cursor: str | None = None
) -> Response:
    instance = engine.instance(id)
    graph = environment_of(engine).definitions.graph(instance.process, instance.version)
    context: dict[str, Any] = {"diagram": None, "waits": [], "variables": [], "timeline": None, "damage": None}
    try:
        context["timeline"] = engine.timeline(id, cursor=cursor, limit=100)
        context |= _from_state(engine, instance, caller.may(Role.WORKER))
    except UnreadableState as error:
        context["damage"] = str(error)
    return render(
        request,
        "instance.html",
        instance=instance,
        nodes=graph.nodes,
        targets=[node for node in graph.model.nodes if not isinstance(node.behaviour, Start | Group)],
        children=engine.search(parent=instance.id, limit=MOST_CHILDREN) if instance.children else None,
        audited=audit_log.entries(target=instance.id, limit=10) if caller.may(Role.OPERATOR) else [],
        limits={"waits": MOST_WAITS, "incidents": MOST_INCIDENTS, "variables": MOST_VARIABLES, "events": MOST_EVENTS},
        kinds=KINDS,
        **context,
    )


def _from_state(engine: Engine, instance: Instance, with_tokens: bool) -> dict[str, Any]:
    waits = {wait.id: wait for wait in instance.waits}
    explanations = engine.why(instance.id) if instance.ended_at is None else []
    # Trouble first, as only so many are shown.
    explanations.sort(key=lambda each: not (each.overdue or each.state in ("parked", "stranded", "unserved")))
    return {
        "diagram": Markup(engine.instance_diagram(instance.id)),
        "waits": [(each, waits.get(each.wait_id or "")) for each in explanations],
        "variables": [
            (name, shown(value, with_tokens))
            for name, value in sorted(instance.variables.items())[: MOST_VARIABLES + 1]
        ],
    }
