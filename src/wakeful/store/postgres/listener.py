"""Hears of new work at once. Polling finds it too, so all that is lost without this is a little time."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from selectors import EVENT_READ, DefaultSelector

import psycopg

from wakeful.errors import StoreError
from wakeful.store.postgres.address import Address, cause_of

log = logging.getLogger("wakeful")

RECONNECT_AFTER = 2.0


@contextmanager
def listening(address: Address, channel: str, own_name: str, wake: Callable[[], None]) -> Iterator[None]:
    stop_sent, stop_heard = socket.socketpair()
    arguments = (address, channel, own_name, wake, stop_heard)
    with stop_sent:
        threading.Thread(target=_keep_listening, args=arguments, name="wakeful listener", daemon=True).start()
        yield
        stop_sent.shutdown(socket.SHUT_WR)


def _keep_listening(
    address: Address, channel: str, own_name: str, wake: Callable[[], None], stop: socket.socket
) -> None:
    has_warned = False
    with stop, DefaultSelector() as pause:
        pause.register(stop, EVENT_READ)
        while True:
            try:
                with address.connect() as connection, DefaultSelector() as selector:
                    # A pooler makes up the process id that it tells its client.
                    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
                        log.info("%s is behind a pooler, which passes on no notifications; see `listen_db`", address)
                        return
                    connection.execute(f'LISTEN "{channel}"')
                    has_warned = False
                    selector.register(stop, EVENT_READ)
                    selector.register(connection, EVENT_READ)
                    wake()
                    while all(key.fileobj is not stop for key, _ in selector.select()):
                        if {notice.payload for notice in connection.notifies(timeout=0)} - {own_name}:
                            wake()
                    return
            except (StoreError, psycopg.Error) as error:
                if not has_warned:
                    log.warning("notifications are lost, so new work is found by polling: %s", cause_of(error))
                has_warned = True
            if pause.select(RECONNECT_AFTER):
                return
