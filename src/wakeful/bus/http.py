"""Services behind an HTTP endpoint."""

import os
import threading
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from string import Template
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from wakeful.bus import envelope
from wakeful.core.state import Sender
from wakeful.errors import BadMessage, DeliveryError, GiveUp, Retry, UnstorableValue
from wakeful.runtime.call import Call
from wakeful.settings import Route
from wakeful.telemetry.contexts import as_headers, current_trace

LONGEST_RETRY_AFTER = timedelta(days=1)
CONNECT_SECONDS = 10.0


class HttpError(Exception):
    """A status that is worth another try."""


class Http:
    def __init__(self, callback_url: str | None) -> None:
        self._callback_url = callback_url
        self._clients: dict[int, httpx.Client] = {}
        """By process, as a forked child must not share its parent's connections."""
        self._lock = threading.Lock()

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def post(self, route: Route, seconds: float, call: Call) -> Any:
        assert route.url
        # A URL's path or query may hold a secret, and what is said here goes into incidents.
        host = urlsplit(route.url).netloc.rpartition("@")[2]
        timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
        try:
            sender = self._sender(call)
            content = envelope.encode(envelope.request(call, sender))
            # httpx logs the URL, so the password goes apart from it.
            url = httpx.URL(route.url)
            auth = (url.username, url.password) if url.userinfo else None
            url, headers = url.copy_with(userinfo=b""), _headers(route, call, sender)
            request = self._client().stream("POST", url, content=content, headers=headers, auth=auth, timeout=timeout)
            with request as response:
                return _outcome(call, response, _read(response), host)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise DeliveryError(f"{host} cannot be reached: {error}") from None
        except httpx.TimeoutException:
            raise TimeoutError(f"{host} did not answer within {seconds:g} s") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeEncodeError):
            raise GiveUp(f"the URL or a header of the route to {host} is not valid in HTTP") from None
        except UnstorableValue as error:
            raise GiveUp(str(error)) from None

    def _sender(self, call: Call) -> Sender | None:
        if call.reply_token is None:
            return None
        if self._callback_url is None:
            return Sender(call.reply_token, None, None)
        parts = urlsplit(self._callback_url)
        address = parts._replace(path=f"{parts.path.rstrip('/')}/{quote(call.reply_token, safe='')}").geturl()
        return Sender(call.reply_token, address, address)

    def _client(self) -> httpx.Client:
        with self._lock:
            if os.getpid() not in self._clients:
                no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
                # Each route's concurrency is the limit.
                limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
                self._clients[os.getpid()] = httpx.Client(cookies=no_cookies, limits=limits)
            return self._clients[os.getpid()]


def _headers(route: Route, call: Call, sender: Sender | None) -> httpx.Headers:
    try:
        headers = httpx.Headers({name: Template(text).substitute(os.environ) for name, text in route.headers.items()})
    except KeyError as error:
        raise GiveUp(f"a header of the route needs the environment variable {error.args[0]}") from None
    except ValueError:
        raise GiveUp("a header of the route has a lone $; write $$, or ${NAME} for an environment variable") from None
    headers.update({"Content-Type": envelope.CONTENT_TYPE, "Idempotency-Key": quote(call.idempotency_key)})
    if call.reply_token:
        headers["Wakeful-Reply-Token"] = quote(call.reply_token)
    if sender and sender.reply_to:
        headers["Wakeful-Callback-Url"] = str(httpx.URL(sender.reply_to))  # A header takes only ASCII.
    headers.update(as_headers(current_trace()))
    return headers


def _read(response: httpx.Response) -> bytes:
    """No further than shows that it is past the limit."""
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > envelope.MAX_BYTES:
            break
    return bytes(data)


def _outcome(call: Call, response: httpx.Response, data: bytes, host: str) -> Any:
    status = response.status_code
    try:
        document, unreadable = envelope.read(data) if data.strip() else None, None
    except BadMessage as error:
        document, unreadable = None, error
    fault = document.get("fault") if isinstance(document, dict) else None
    # One that is badly written must not pass for a success. With an error status, it may be a gateway's own.
    if fault and (response.is_success or (isinstance(fault, dict) and "code" in fault)):
        raise _fault(document)
    if status == httpx.codes.ACCEPTED:
        return call.later()
    if response.is_success:
        if unreadable and call.reply_token:
            raise GiveUp(f"{host} answered {status}, but {unreadable}")
        return document
    if call.reply_token:
        data = data.replace(call.reply_token.encode(), b"***")
    said = f"{host} answered {status} {' '.join(data[:300].decode(errors='replace').split())}".rstrip()
    if status != httpx.codes.TOO_MANY_REQUESTS and not response.is_server_error:
        raise GiveUp(said)
    delay = _retry_after(response.headers.get("Retry-After", ""))
    raise HttpError(said) if delay is None else Retry(said, after=min(delay, LONGEST_RETRY_AFTER))


def _fault(document: Any) -> Exception:
    try:
        return envelope.read_fault(document)
    except BadMessage as error:
        return GiveUp(str(error))


def _retry_after(text: str) -> timedelta | None:
    """None if it is neither seconds nor a date, which leaves the delay to the backoff."""
    try:
        if text.isdecimal():
            return timedelta(seconds=min(int(text), LONGEST_RETRY_AFTER.total_seconds()))
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    except (ValueError, OverflowError):
        return None
