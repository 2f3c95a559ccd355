"""What every route of the API shares: nothing in a request is ignored, and no viewer is sent a reply token."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Coroutine
from functools import cached_property
from typing import Any, get_args, get_origin, get_type_hints
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from wakeful.errors import InvalidArgument, WakefulError
from wakeful.server.api.variables import sees_tokens, without_tokens
from wakeful.server.guard import READING, GuardedRoute, note
from wakeful.server.refusals import Refusal, refusal_for

JSON = "application/json"
_MAY_HOLD_TOKEN = re.compile(rb"[A-D][\w-]{43}")
_OBJECT = re.compile(rb"\s*\{")
_NOTHING = re.compile(rb"\s*(\{\s*\}\s*)?")


class ApiRoute(GuardedRoute):
    @cached_property
    def query_names(self) -> dict[str, bool]:
        """With whether each may be repeated."""
        model = get_type_hints(self.endpoint).get("query")
        fields = model.model_fields if model else {}
        return {name: _is_list(each.annotation) for name, each in fields.items()}

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def discreetly(request: Request) -> Response:
            response = await handle(request)
            if sees_tokens(request.state.caller) or response.media_type != JSON:
                return response
            return await run_in_threadpool(_censored, response) if _MAY_HOLD_TOKEN.search(response.body) else response

        return discreetly


def api_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/api", tags=[tag], route_class=ApiRoute, dependencies=[Depends(_refuse_the_unknown)])


def refusing(*kinds: type[WakefulError]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: the refusals that are its own."""
    codes: dict[int, list[str]] = {}
    for kind in kinds:
        codes.setdefault(refusal_for(kind()).status, []).append(kind.code)
    return {status: {"x-codes": each} for status, each in codes.items()}


def prefix_of(request: Request) -> str:
    """Under which the application is mounted, as a part of a URL."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def note_change(request: Request, target: str, *facts: object, **named: object) -> None:
    """Fills in the audit entry. A fact that is empty or false is left out."""
    said = [name if value is True else f"{name} {value}" for name, value in named.items() if value]
    note(request, target=target, detail="; ".join(map(str, filter(None, (*facts, *said)))))


def refuse_unknown_parameters(request: Request, known: Collection[str]) -> None:
    for name in request.query_params:
        if name not in known:
            raise InvalidArgument(f"there is no parameter {name!r:.80}; this takes {', '.join(known) or 'none'}")


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


async def _refuse_the_unknown(request: Request) -> None:
    route: ApiRoute = request.scope["route"]
    refuse_unknown_parameters(request, route.query_names)
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and not route.query_names[name]:
            raise InvalidArgument(f"the parameter {name!r} may be given only once")
    if request.method in READING:
        return
    if not (request.headers.get("authorization") or request.headers.get("x-csrf-token")):
        # The guard has taken the token from a form, and so used up the body.
        raise Refusal(403, "bad-csrf-token", "with a cookie, the API needs the header X-CSRF-Token")
    if "requestBody" not in (route.openapi_extra or ()):
        _check_body(request, await request.body(), is_wanted=route.body_field is not None)


def _check_body(request: Request, body: bytes, is_wanted: bool) -> None:
    if not is_wanted:
        if not _NOTHING.fullmatch(body):
            raise InvalidArgument("this takes no body")
    elif body and not request.headers.get("content-type", "").partition(";")[0].strip().lower().endswith("json"):
        raise Refusal(415, "not-json", f"send the body with `Content-Type: {JSON}`")
    elif body and not _OBJECT.match(body):
        raise InvalidArgument("the body must be a JSON object")


def _censored(response: Response) -> Response:
    """By its strings and not its bytes, in which an escaped line break would seem to be a part of the token."""
    answer = json.loads(bytes(response.body))
    # A cursor may be a name that only looks like a token.
    answer = {name: value if name == "next" else without_tokens(value) for name, value in answer.items()}
    response.body = json.dumps(answer, separators=(",", ":")).encode()
    response.headers["content-length"] = str(len(response.body))
    return response
