"""Where alerts go. An apprise URL holds secrets, so no part of one leaves this module but its scheme."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from typing import TYPE_CHECKING
from urllib.parse import unquote

from wakeful.errors import InvalidSetting

if TYPE_CHECKING:
    from apprise import Apprise

MAX_REASON = 300
# No more than the password: what follows the host, as in mailto://user:pass@host/to@example.org, tells two apart.
_PASSWORD = re.compile(r"^([^/]*://[^:/]*:)[^/?]*(?=@)|([?&]pass(?:word)?=)[^&]*")

_captured: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


class NotSent(Exception):
    pass


class Destination:
    def __init__(self, url: str, position: int) -> None:
        self._url = url
        self._name = f"destination {position} ({url.partition(':')[0]})"
        # A new password does not make a new destination, which would be told everything again.
        self.id = blake2b(_PASSWORD.sub(r"\1\2", url).encode(), digest_size=8).hexdigest()

    def __repr__(self) -> str:
        return self._name

    def check(self) -> None:
        with _capturing_log():
            self._load()

    def send(self, title: str, body: str, is_good_news: bool) -> None:
        from apprise import NotifyFormat, NotifyType

        level = NotifyType.SUCCESS if is_good_news else NotifyType.FAILURE
        with _capturing_log() as errors:
            try:
                # Given as text, it is escaped for a destination that takes HTML.
                if self._load().notify(body, title, notify_type=level, body_format=NotifyFormat.TEXT):
                    return
            except InvalidSetting as error:
                raise NotSent(str(error)) from None
            except Exception as error:
                errors.append(f"{type(error).__name__}: {error}")
        raise NotSent(one_line(self._scrubbed(" ".join(errors)), MAX_REASON) or "apprise gave no reason")

    def _load(self) -> "Apprise":
        from apprise import Apprise, AppriseAsset

        # Apprise imports that module with its services, so under `-W error` no alert could be sent.
        warnings.filterwarnings("ignore", "'imghdr' is deprecated", DeprecationWarning)
        asset = AppriseAsset()
        asset.app_id = asset.app_desc = "Wakeful"
        asset.async_mode = False
        sender = Apprise(asset=asset)
        # `add` would split the text at commas, as if it were several URLs.
        service = Apprise.instantiate(self._url, asset=asset)
        if service is None or not sender.add(service):
            raise InvalidSetting(f"setting watchdog.alerts: apprise cannot use the URL of {self}")
        return sender

    def _scrubbed(self, text: str) -> str:
        """Any piece may be a secret: some services have a token where others have the host."""
        pieces = re.split(r"[:/@?&=#,]", self._url.partition("://")[2])
        forms = {form for piece in pieces for form in (piece, unquote(piece)) if len(form) > 2}
        for form in sorted(forms, key=len, reverse=True):
            text = re.sub(re.escape(form), "***", text, flags=re.IGNORECASE)
        return text


def destinations(urls: Iterable[str]) -> list[Destination]:
    return list({each.id: each for each in (Destination(url, n) for n, url in enumerate(urls, 1))}.values())


def one_line(text: str, longest: int) -> str:
    """Fit for a header, a log or a terminal."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: 4 * longest]).split())
    return line if len(line) <= longest else f"{line[: longest - 3]}..."


def _keep_from_log(record: logging.LogRecord) -> bool:
    errors = _captured.get()
    if errors is not None and record.levelno >= logging.WARNING:
        errors.append(record.getMessage())
    return errors is None


@contextmanager
def _capturing_log() -> Iterator[list[str]]:
    """Apprise tells why it failed only to its log, where it and urllib3 also quote URLs. Other users keep that log."""
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_keep_from_log)
    errors: list[str] = []
    reset = _captured.set(errors)
    try:
        yield errors
    finally:
        _captured.reset(reset)
