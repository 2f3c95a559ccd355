"""From a template to a page, and from a form's result to the next page."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.server.console import display
from wakeful.server.console.assets import fingerprint
from wakeful.server.logins import COOKIE, csrf_token
from wakeful.server.mounting import prefix_of

NOTICE = "wakeful_notice"
MAX_NOTICE = 300
MAX_BADGE_COUNT = 1_000

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("wakeful.server.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= display.FILTERS


def link(request: Request, path: str, /, **query: object) -> str:
    """Wherever the application is mounted. A name goes in the query, as it may hold a slash."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return prefix_of(request) + path + (f"?{urlencode(given)}" if given else "")


def is_scripted(request: Request) -> bool:
    """The console's script has sent it, and will show the answer in the page that is open."""
    return "x-console" in request.headers


def render(request: Request, template: str, /, status: int = 200, **context: Any) -> Response:
    user = getattr(request.state, "caller", None)
    engine: Engine = request.app.state.engine
    notice = "" if is_scripted(request) else unquote(request.cookies.get(NOTICE, ""))
    shared = {
        "user": user,
        "may": lambda role: bool(user and user.may(Role(role))),
        "link": partial(link, request),
        "asset": lambda name: link(request, f"/static/{name}", v=fingerprint(name)),
        "query": dict(request.query_params),
        "csrf": csrf_token(request.cookies.get(COOKIE, "")),
        "now": engine.queries.now(),
        "theme": request.cookies.get("wakeful_theme"),
        "notice": notice,
        # The error may be that the database is away.
        "open_incidents": engine.monitor.count_incidents(MAX_BADGE_COUNT) if user and status < 400 else 0,
    }
    page = templates.get_template(template).render(shared | context)
    response = HTMLResponse(page.encode(errors="backslashreplace"), status)
    if notice:
        response.delete_cookie(NOTICE, **cookie_scope(request))
    return response


def done(request: Request, notice: str, path: str, /, **query: object) -> Response:
    """After a change, which the next page tells of."""
    address = link(request, path, **query)
    response = JSONResponse({"location": address}) if is_scripted(request) else RedirectResponse(address, 303)
    if notice:
        response.set_cookie(NOTICE, quote(notice[:MAX_NOTICE], safe=""), max_age=60, **cookie_scope(request))
    return response


def cookie_scope(request: Request) -> Mapping[str, Any]:
    return {
        "path": link(request, "") or "/",
        "httponly": True,
        "samesite": "lax",
        "secure": request.url.scheme == "https",
    }
