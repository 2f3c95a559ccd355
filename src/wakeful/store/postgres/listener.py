"""Learns of new work at once. Polling finds it too, so all that is lost without this is a little time.

A listener tests now and then that notifications arrive, and reports an outage to the watchdog while they do not.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from selectors import EVENT_READ, DefaultSelector

import psycopg

from wakeful.errors import StoreError
from wakeful.store.postgres.database import Connection, Database
from wakeful.store.postgres.url import Address, cause_of
from wakeful.store.queries.health import Health

log = logging.getLogger("wakeful")

RECONNECT_AFTER = 2.0
TEST_EVERY = 10.0
"""A test that is not received by the time of the next has failed."""
REPORT_LASTS = timedelta(seconds=30)

_TEST = "test "
_POOLER = "they connect through a pooler, which passes on no notifications"
_SILENCE = "a test notification did not arrive, as when `listen_db` names another database"
_NO_CONNECTION = "the connection for notifications cannot be kept open"


@contextmanager
def listening(address: Address, database: Database, own_name: str, wake: Callable[[], None]) -> Iterator[None]:
    stop_sent, stop_received = socket.socketpair()
    listener = _Listener(address, database, own_name, wake, stop_received)
    with stop_sent:
        threading.Thread(target=listener.run, name="wakeful listener", daemon=True).start()
        try:
            yield
        finally:
            listener.close()
        stop_sent.shutdown(socket.SHUT_WR)


class _Listener:
    def __init__(
        self, address: Address, database: Database, own_name: str, wake: Callable[[], None], stop: socket.socket
    ) -> None:
        self._address, self._database, self._own_name, self._wake, self._stop = address, database, own_name, wake, stop
        self._channel, self._health = database.address.schema, Health(database)
        self._has_warned = self._has_reported = self._is_closed = False
        # Nobody waits for the thread, which must not open the store again once that is closed.
        self._using_store = threading.RLock()

    def run(self) -> None:
        with self._stop, DefaultSelector() as pause:
            pause.register(self._stop, EVENT_READ)
            while True:
                try:
                    with self._address.connect() as connection:
                        # A pooler makes up the process id that it tells its client.
                        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
                            self._listen(connection)
                            return
                    break
                except (StoreError, psycopg.Error) as error:
                    self._note_outage(_NO_CONNECTION, cause_of(error))
                if pause.select(RECONNECT_AFTER):
                    return
            log.info("%s is behind a pooler, which passes on no notifications; see `listen_db`", self._address)
            self._report(_POOLER)
            while not pause.select(TEST_EVERY):
                self._report(_POOLER)

    def close(self) -> None:
        with self._using_store:
            self._report(None)
            self._is_closed = True

    def _listen(self, connection: Connection) -> None:
        connection.execute(f'LISTEN "{self._channel}"')
        own_test = f"{_TEST}{self._own_name}"
        is_testing, next_test = False, time.monotonic()
        with DefaultSelector() as selector:
            selector.register(self._stop, EVENT_READ)
            selector.register(connection, EVENT_READ)
            self._wake()
            while all(key.fileobj is not self._stop for key, _ in selector.select(next_test - time.monotonic())):
                received = {notice.payload for notice in connection.notifies(timeout=0)}
                if any(each != self._own_name and not each.startswith(_TEST) for each in received):
                    self._wake()
                if own_test in received:
                    is_testing = self._has_warned = False
                    self._report(None)
                if time.monotonic() >= next_test:
                    if is_testing:
                        self._note_outage(_SILENCE, _SILENCE)
                    is_testing = self._send(own_test)
                    next_test = time.monotonic() + TEST_EVERY

    def _send(self, payload: str) -> bool:
        """The way a commit's notification goes."""
        return self._use_store(lambda: self._database.query("SELECT pg_notify(?, ?)", (self._channel, payload)))

    def _note_outage(self, reason: str, cause: str) -> None:
        if not self._has_warned:
            log.warning("notifications are lost, so new work is found by polling: %s", cause)
        self._has_warned = True
        self._report(reason)

    def _report(self, reason: str | None) -> None:
        with self._using_store:
            if reason:
                self._use_store(lambda: self._health.report_outage(self._own_name, reason, REPORT_LASTS))
                self._has_reported = True
            elif self._has_reported:
                self._has_reported = not self._use_store(lambda: self._health.end_outage(self._own_name))

    def _use_store(self, use: Callable[[], object]) -> bool:
        with self._using_store:
            try:
                if not self._is_closed:
                    use()
            except StoreError as error:
                # The worker logs that the database is away, and this is done again at the next test.
                log.debug("the test of notifications is put off: %s", error)
                return False
            return not self._is_closed
