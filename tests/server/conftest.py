import threading
from contextlib import ExitStack

import argon2
import pytest
from server.support import PASSWORD, Client

from wakeful.access import Accounts, Role, passwords
from wakeful.server import create_app
from wakeful.server.serving import Server, address_of, listen


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "hasher", argon2.PasswordHasher.from_parameters(argon2.profiles.CHEAPEST))


@pytest.fixture
def accounts(engine):
    """There is a user for each role, who has its name and PASSWORD."""
    accounts = Accounts(engine)
    for role in Role:
        accounts.add_user(role.value, role, PASSWORD)
    return accounts


@pytest.fixture
def app(engine, accounts):
    return create_app(engine)


@pytest.fixture
def client_of(app, accounts):
    """Makes a client with that user's API token, or with no login. No worker runs."""
    with ExitStack() as stack:

        def client_of(name=None):
            headers = {"Authorization": f"Bearer {accounts.create_token(name)[1]}"} if name else {}
            return stack.enter_context(Client(app, headers=headers, follow_redirects=False))

        yield client_of


@pytest.fixture
def client(client_of):
    return client_of("admin")


@pytest.fixture
def serve():
    """Serves an engine on a free port of this machine, and gives the address."""
    running = []

    def serve(engine, has_worker=True):
        listener, started = listen("127.0.0.1", 0), threading.Event()
        server = Server(engine, listener, has_worker=has_worker)
        running.append((server, threading.Thread(target=server.work, args=(started.set,))))
        running[-1][1].start()
        assert started.wait(30)
        return address_of(listener)

    yield serve
    for server, thread in running:
        server.stop()
        thread.join()
