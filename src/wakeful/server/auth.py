"""What every route goes through before its body is read: login, role, CSRF and size.

Changes are audited here too, and reply tokens are kept from viewers.
"""

import hmac
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive

from wakeful.access import Role, User
from wakeful.errors import WakefulError
from wakeful.server.errors import HttpError, http_error_for
from wakeful.server.logins import COOKIE, csrf_token
from wakeful.server.request import AppRequest

_Endpoint = TypeVar("_Endpoint", bound=Callable[..., Any])
_Handler = Callable[[Request], Coroutine[Any, Any, Response]]

READING = ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class Declaration:
    role: Role | None
    """The least that may use the route. With None it needs no login, and is not audited."""
    audited: bool
    """Any method but GET is audited under the function's name, unless it changes nothing worth recording."""
    max_body: int | None
    errors: Sequence[type[WakefulError]]
    """For the OpenAPI document: those that not every route has."""


def _decorator_for(method: str) -> Callable[..., Callable[[_Endpoint], _Endpoint]]:
    def decorator(
        router: APIRouter,
        path: str,
        role: Role | None,
        *,
        audited: bool = True,
        max_body: int | None = None,
        errors: Sequence[type[WakefulError]] = (),
        **options: Any,
    ) -> Callable[[_Endpoint], _Endpoint]:
        def declare(endpoint: _Endpoint) -> _Endpoint:
            vars(endpoint)["declared"] = Declaration(role, audited, max_body, errors)
            return router.api_route(path, methods=[method], **options)(endpoint)

        return declare

    return decorator


class AuthRoute(APIRoute):
    @property
    def declared(self) -> Declaration:
        """A route that declares nothing cannot be made."""
        declared: Declaration = vars(self.endpoint)["declared"]
        return declared

    def get_route_handler(self) -> _Handler:
        handle, declared = super().get_route_handler(), self.declared

        async def authorized(plain: Request) -> Response:
            limit = declared.max_body or plain.app.state.engine.settings.server.max_body
            request = AppRequest(plain.scope, _limited(plain, limit))
            if declared.role is None:
                return await handle(request)
            try:
                user = await _admit(request, declared.role)
                if request.method in READING or not declared.audited:
                    return _as_seen_by(user, await handle(request))
                return await _audited(request, user, self.name.replace("_", "-"), handle)
            finally:
                await request.close()

        return authorized


class AuthRouter(APIRouter):
    """Its decorators take a `Declaration` after the path, so no route can lack a role."""

    def __init__(self, prefix: str = "", route_class: type[AuthRoute] = AuthRoute, **options: Any) -> None:
        super().__init__(prefix=prefix, route_class=route_class, **options)

    get = _decorator_for("GET")
    head = _decorator_for("HEAD")
    post = _decorator_for("POST")
    put = _decorator_for("PUT")
    patch = _decorator_for("PATCH")
    delete = _decorator_for("DELETE")


def refuse_other_sites(request: AppRequest) -> None:
    """A browser adds a cookie or a remembered password by itself, whichever page has made it send the request."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site not in ("same-origin", "none") if site else origin and origin.partition("://")[2] != request.url.netloc:
        raise HttpError(403, "cross-site", "a page of another site may not send this request")


def require_role(user: User, role: Role, what: str = "this") -> None:
    if not user.may(role):
        raise HttpError(403, "forbidden", f"{what} needs the role {role}, and {user.name} has the role {user.role}")


async def _admit(request: AppRequest, role: Role) -> User:
    header, is_change = request.headers.get("authorization"), request.method not in READING
    if is_change and not (header or "").lower().startswith("bearer "):
        refuse_other_sites(request)
    user = await (request.logins.by_header(request) if header else request.logins.by_cookie(request))
    request.state.caller, request.state.user = user, user.name
    require_role(user, role)
    if is_change and not header:
        await _require_csrf_token(request)
    return user


async def _require_csrf_token(request: AppRequest) -> None:
    given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
    expected = csrf_token(request.cookies[COOKIE])
    if not (isinstance(given, str) and given.isascii() and hmac.compare_digest(given, expected)):
        raise HttpError(403, "bad-csrf-token", "this form belongs to another login; load its page again")


def _as_seen_by(user: User, response: Response) -> Response:
    """This finds a token in any text. Bytes must be passed through `view_of` before they become base64."""
    if not user.sees_tokens and response.body:
        response.body = user.view_of(bytes(response.body))
        response.headers["content-length"] = str(len(response.body))
    return response


async def _audited(request: AppRequest, user: User, action: str, handle: _Handler) -> Response:
    request.note(target=" ".join(map(str, request.path_params.values())))
    id = await run_in_threadpool(request.audit_log.begin, user.name, action, request.audit_target)
    try:
        response = await handle(request)
    except Exception as error:
        outcome = http_error_for(error).code
        await run_in_threadpool(request.audit_log.conclude, id, request.audit_target, request.audit_detail, outcome)
        raise
    await run_in_threadpool(request.audit_log.conclude, id, request.audit_target, request.audit_detail)
    return response


def _limited(request: Request, limit: int) -> Receive:
    declared = request.headers.get("content-length", "")
    is_announced, received = declared.isdecimal() and float(declared) > limit, 0

    async def receive() -> Message:
        nonlocal received
        if not is_announced:
            message = await request.receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise HttpError(413, "too-large", f"the body is larger than the limit of {limit:,} bytes")

    return receive
