from datetime import timedelta

import pytest
from fastapi import FastAPI
from server.console.browsing import Visitor
from server.support import PASSWORD, Client, on_sqlite
from starlette.applications import Starlette
from support import calling, sql

from wakeful.access import Accounts, AuditLog
from wakeful.server import create_app


def test_the_first_admin_comes_in_by_a_link_that_works_once(engine, url):
    accounts, stranger = Accounts(engine), Visitor(Client(create_app(engine)))
    code, other = accounts.invite(), accounts.invite()
    assert "There are no users yet" in stranger.open("/").text
    stranger.open("/welcome", 404, code="guess")
    stranger.open("/welcome", code=code)
    assert "at least 10" in stranger.press("Create the admin", 400, name="ann", password="short", again="short").text
    assert "passwords differ" in stranger.press("Create the admin", 400, password=PASSWORD, again="typo").text
    assert "Overview" in stranger.press("Create the admin", password=PASSWORD, again=PASSWORD).all("//h1")
    assert [(user.name, user.role) for user in accounts.users()] == [("ann", "admin")]
    for used in (code, other):
        assert "has been used" in stranger.open("/welcome", 404, code=used).text
    assert AuditLog(engine).entries()[0].outcome == "done"
    stored = str(sql(url, "SELECT * FROM wakeful_users") + sql(url, "SELECT * FROM wakeful_credentials"))
    assert "$argon2id$" in stored
    assert not any(secret in stored for secret in (PASSWORD, other, *stranger.client.cookies.values()))


@on_sqlite
def test_a_link_expires(accounts, visit, clock):
    code = accounts.invite("viewer")
    visitor = visit().open("/welcome", code=code)
    clock.advance(timedelta(days=1))
    visitor.press("Go on as viewer", 404)


@on_sqlite
def test_a_login_leads_back_to_the_page_and_a_logout_ends_it(visit):
    visitor = visit().open("/instances", q="a b")
    assert "password is wrong" in visitor.press("Log in", 403, name="viewer", password="guess").text
    visitor.press("Log in", password=PASSWORD)
    assert visitor.answer.url.raw_path == b"/instances?q=a+b"
    assert {"HttpOnly", "SameSite=lax"} <= set(visitor.answer.history[0].headers["set-cookie"].split("; "))
    kept = dict(visitor.client.cookies)
    assert "You are logged out" in visitor.press("").text
    visitor.client.cookies.update(kept)
    assert visitor.open("/").answer.url.path == "/login"


@on_sqlite
@pytest.mark.parametrize("next", ["//elsewhere.test", "/\\elsewhere.test", "https://elsewhere.test", "/\t/x", ""])
def test_a_login_leads_to_no_other_site(client_of, next):
    answer = client_of().post("/login", data={"name": "viewer", "password": PASSWORD, "next": next})
    assert answer.headers["location"] == "/"


@on_sqlite
def test_another_site_cannot_log_a_browser_in(client_of):
    data, headers = {"name": "viewer", "password": PASSWORD}, {"Origin": "http://elsewhere.test"}
    assert client_of().post("/login", data=data, headers=headers).status_code == 403


@on_sqlite
@pytest.mark.parametrize("framework", [FastAPI, Starlette])
def test_it_works_where_it_is_mounted(engine, app, framework):
    outer = framework()
    outer.mount("/ops/flows", app)
    engine.deploy(calling("pay"))
    id = engine.start("p")
    visitor = Visitor(Client(outer, base_url="https://testserver")).open(f"/ops/flows/instances/{id}")
    visitor.press("Log in", name="admin", password=PASSWORD)
    assert {"Secure", "Path=/ops/flows"} <= set(visitor.answer.history[0].headers["set-cookie"].split("; "))
    assert "cancelled" in visitor.press("Cancel the instance").all("//h1")[0]
    for address in set(visitor.page.xpath("//@href | //@src")) - {"#main"}:
        assert address.startswith("/ops/flows/")
        assert visitor.client.get(address).status_code == 200
    assert visitor.client.get("/ops/flows/api/nothing").json()


def test_an_admin_manages_users_and_tokens(visit, client_of, accounts):
    admin = visit("admin").open("/users")
    assert "at least 10" in admin.press("Add the user", 400, name="ann", password="short").text
    admin.open("/users").press("Add the user", name="a/robot", role="worker")
    secret = admin.press("Create it", label="billing").all("//pre")[0]
    robot = client_of()
    robot.headers["Authorization"] = f"Bearer {secret}"
    assert robot.get("/").status_code == 200
    assert secret not in admin.open("/users").text + admin.open("/audit").text
    admin.open("/users").press("Revoke it")
    assert robot.get("/").status_code == 401
    assert "a/robot is changed" in admin.press("Save", role="viewer").text
    admin.press("Remove the user")
    assert "last admin" in admin.press("Remove the user", 409).text
    assert [row.split()[3:5] for row in admin.open("/audit", target="a/robot").rows] == [
        ["remove", "user"], ["change", "user"], ["revoke", "token"], ["create", "token"], ["add", "user"]
    ]  # fmt: skip


@on_sqlite
def test_changing_ones_password_ends_the_other_logins(visit):
    here, there, new = visit().open("/account"), visit("viewer"), "a much better one"
    here.press("Log in", name="viewer", password=PASSWORD)
    assert "present password is wrong" in here.press("Change it", 400, present="x", password=new, again=new).text
    assert "is changed" in here.open("/account").press("Change it", present=PASSWORD, password=new, again=new).text
    assert there.open("/").answer.url.path == "/login"
