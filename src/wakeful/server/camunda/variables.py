"""An instance's process variables."""

import re
from urllib.parse import quote

from fastapi import Request, Response
from pydantic import Field

from wakeful.access import Role, User
from wakeful.camunda.typed_variables import TypedValue
from wakeful.engine import Engine
from wakeful.errors import InvalidArgument
from wakeful.server.audit import note
from wakeful.server.auth import Caller, TheEngine, needs
from wakeful.server.camunda.typed import Typed, Variables, read_all, write, write_all
from wakeful.server.camunda.wire import Body, JsonResponse, camunda_router, flag, no_content, takes
from wakeful.server.errors import HttpError

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)

router = camunda_router()


class Changes(Body):
    modifications: Variables = Field(default_factory=dict)
    deletions: list[str] = Field(default_factory=list)


def _variable(engine: Engine, id: str, name: str) -> TypedValue:
    for variable in engine.camunda.queries.variables(id, [name]).values():
        return variable
    raise HttpError(404, "unknown-variable", f"instance {id} has no variable {name!r:.80}")


def _as_seen_by(user: User, variable: TypedValue) -> TypedValue:
    return variable._replace(value=user.view_of(variable.value))


def _edit(engine: Engine, request: Request, id: str, values: Variables, deletions: list[str], user: str) -> Response:
    id, typed = engine.camunda.queries.instance(id).id, read_all(values)
    note(request, target=id, detail=" ".join((*values, *(f"-{name}" for name in deletions))))
    engine.camunda.set_variables(id, typed, deletions, user)
    return no_content()


@router.get("/process-instance/{id}/variables")
@needs(Role.VIEWER)
@takes("deserializeValues", "deserializeValue")
def get_variables(id: str, request: Request, engine: TheEngine, user: Caller) -> Response:
    deserialize = flag(request, "deserializeValues", default=True) and flag(request, "deserializeValue", default=True)
    found = engine.camunda.queries.variables(id)
    return JsonResponse(write_all({name: _as_seen_by(user, each) for name, each in found.items()}, deserialize))


@router.get("/process-instance/{id}/variables/{name}")
@needs(Role.VIEWER)
@takes("deserializeValue")
def get_variable(id: str, name: str, request: Request, engine: TheEngine, user: Caller) -> Response:
    return JsonResponse(
        write(_as_seen_by(user, _variable(engine, id, name)), flag(request, "deserializeValue", default=True))
    )


@router.get("/process-instance/{id}/variables/{name}/data")
@needs(Role.VIEWER)
def get_variable_data(id: str, name: str, engine: TheEngine) -> Response:
    """Always as a download, as a browser must not show a user's file as one of this site's pages."""
    value, declared = _variable(engine, id, name)
    if not (isinstance(value, bytes) or (declared and declared.type in ("File", "Bytes"))):
        raise InvalidArgument(f"the variable {name!r} is neither a File nor Bytes")
    info = declared.info if declared else {}
    media_type = info.get("mimeType") or info.get("mimetype") or ""
    headers = {
        "Content-Type": media_type if _MEDIA_TYPE.fullmatch(media_type) else "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(info.get('filename', name), safe='')}",
        "Content-Security-Policy": "sandbox",
    }
    return Response(value, headers=headers)


@router.get("/execution/{id}/localVariables/{name}/data")
@needs(Role.VIEWER)
def get_execution_variable_data(id: str, name: str, engine: TheEngine) -> Response:
    """The JavaScript client fetches a file from here."""
    return get_variable_data(id, name, engine)


@router.post("/process-instance/{id}/variables")
@needs(Role.OPERATOR)
def modify_variables(id: str, body: Changes, request: Request, engine: TheEngine, user: Caller) -> Response:
    return _edit(engine, request, id, body.modifications, body.deletions, user.name)


@router.put("/process-instance/{id}/variables/{name}")
@needs(Role.OPERATOR)
def put_variable(id: str, name: str, body: Typed, request: Request, engine: TheEngine, user: Caller) -> Response:
    return _edit(engine, request, id, {name: body}, [], user.name)


@router.delete("/process-instance/{id}/variables/{name}")
@needs(Role.OPERATOR)
def delete_variable(id: str, name: str, request: Request, engine: TheEngine, user: Caller) -> Response:
    return _edit(engine, request, id, {}, [name], user.name)
