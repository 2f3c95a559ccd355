"""What an operator does to one instance."""

from fastapi import Request, Response

from wakeful.access import Role
from wakeful.errors import Conflict, InvalidArgument, NotWaiting
from wakeful.server.audit import note_instance
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console.fields import Text, Tick, value_of, variables_of
from wakeful.server.console.rendering import done

router = auth_router("/instances/{id}")


@router.post("/resume")
@needs(Role.OPERATOR)
def resume(request: Request, engine: TheEngine, caller: Caller, id: str) -> Response:
    instance = engine.instance(id)
    if not (instance.incidents or instance.status == "suspended"):
        raise NotWaiting("it has no incident any more")
    report = engine.resume([id], simulate=False, user=caller.name, wait=False)
    note_instance(request, id, job=report.job_id)
    return _back(request, instance.id, "It is being resumed.")


@router.post("/signal")
@needs(Role.OPERATOR)
def signal(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    wait: Text,
    transition: Text = "",
    variables: Text = "",
) -> Response:
    note_instance(request, id, wait=wait)
    engine.signal(id, wait=wait, transition=transition or None, variables=variables_of(variables), user=caller.name)
    return _back(request, id, "The wait is ended.")


@router.post("/skip")
@needs(Role.OPERATOR)
def skip(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    wait: Text,
    transition: Text = "",
    variables: Text = "",
) -> Response:
    note_instance(request, id, wait=wait)
    engine.skip(id, wait=wait, transition=transition or None, variables=variables_of(variables), user=caller.name)
    return _back(request, id, "The step is skipped.")


@router.post("/move")
@needs(Role.OPERATOR)
def move(
    request: Request, engine: TheEngine, caller: Caller, id: str, wait: Text, to: Text, end_others: Tick = False
) -> Response:
    note_instance(request, id, to=to)
    engine.move(id, to, wait=wait, end_others=end_others, user=caller.name)
    return _back(request, id, "It has been moved.")


@router.post("/variables")
@needs(Role.OPERATOR)
def set_variables(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    name: Text,
    value: Text = "",
    kind: Text = "json",
    types: Text = "",
    wait: Text = "",
    at: Text = "",
    seen: Text = "",
) -> Response:
    """`seen` has the variable as its page has shown it. It has none if the variable is meant to be new."""
    note_instance(request, id, name)
    old = {each: _shown_value(parts) for each, parts in variables_of(seen).items()}
    values, expected = {name: value_of(value, kind, types)}, {name: old.get(name)} if seen else None
    try:
        engine.set_variables(id, values, at=at or None, wait=wait or None, user=caller.name, expected=expected)
    except Conflict:
        if name in old:
            raise
        raise Conflict(f"there is a variable {name!r} already; edit that one") from None
    return _back(request, id, f"{name} is set.")


@router.post("/cancel")
@needs(Role.OPERATOR)
def cancel(request: Request, engine: TheEngine, caller: Caller, id: str) -> Response:
    note_instance(request, id)
    engine.cancel(id, user=caller.name)
    return _back(request, id, "The instance is cancelled.")


def _shown_value(parts: object) -> object:
    match parts:
        case [str(text), str(kind), str(types)]:
            return value_of(text, kind, types)
    raise InvalidArgument("a variable that was seen is a list of its text, its kind and its types")


def _back(request: Request, id: str, notice: str) -> Response:
    return done(request, notice, f"/instances/{id.strip().lower()}")
