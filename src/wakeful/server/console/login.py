"""Logging in and out, and the one-time link."""

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from wakeful.access import Role, passwords
from wakeful.errors import InvalidArgument, WakefulError
from wakeful.server.auth import AuthRouter, refuse_other_sites
from wakeful.server.console.fields import Text
from wakeful.server.console.rendering import cookie_scope, done, render
from wakeful.server.errors import HttpError
from wakeful.server.logins import COOKIE
from wakeful.server.request import AppRequest

router = AuthRouter()

MAX_FORM_BYTES = 32_768


@router.get("/login", None)
def login_page(request: AppRequest, next: str = "/") -> Response:
    return render(
        request, "login.html", next=next, name="", problem=None, has_users=bool(request.accounts.users(limit=1))
    )


@router.post("/login", None, max_body=MAX_FORM_BYTES)
async def login(request: AppRequest, name: Text = "", password: Text = "", next: Text = "/") -> Response:
    refuse_other_sites(request)
    try:
        user = await request.logins.by_password(request, name.strip(), password)
    except HttpError as error:
        status = 403 if error.status == 401 else error.status
        return render(request, "login.html", status, next=next, name=name, problem=error.message, has_users=True)
    return await run_in_threadpool(enter, request, user.name, next if _is_ours(next) else "/")


@router.post("/logout", Role.VIEWER, audited=False)
def logout(request: AppRequest) -> Response:
    request.accounts.close_session(request.cookies.get(COOKIE, ""))
    response = done(request, "You are logged out.", "/login")
    response.delete_cookie(COOKIE, **cookie_scope(request))
    return response


@router.get("/welcome", None)
def welcome_page(request: AppRequest, code: str = "") -> Response:
    """It uses nothing up, as a terminal or a chat program may fetch a link to preview it."""
    return render(request, "welcome.html", code=code, invited=request.accounts.invited(code), name="", problem=None)


@router.post("/welcome", None, max_body=MAX_FORM_BYTES)
def welcome(request: AppRequest, code: Text = "", name: Text = "", password: Text = "", again: Text = "") -> Response:
    refuse_other_sites(request)
    if request.accounts.invited(code):
        return enter(request, request.accounts.accept(code).name, "/")
    entry, name = request.audit_log.begin("one-time link", "add-user", name), name.strip()
    try:
        request.accounts.accept(code, name, chosen_password(password, again))
    except WakefulError as error:
        request.audit_log.conclude(entry, name, "role admin", error.code)
        return render(request, "welcome.html", 400, code=code, invited=None, name=name, problem=str(error))
    request.audit_log.conclude(entry, name, "role admin")
    return enter(request, name, "/")


def chosen_password(password: str, again: str) -> str:
    if password != again:
        raise InvalidArgument("the two passwords differ")
    return passwords.require_strong(password)


def enter(request: AppRequest, name: str, path: str, notice: str = "") -> Response:
    response = done(request, notice, path)
    response.set_cookie(COOKIE, request.accounts.open_session(name), **cookie_scope(request))
    return response


def _is_ours(path: str) -> bool:
    return path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
