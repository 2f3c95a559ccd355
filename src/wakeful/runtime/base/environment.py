"""All that the runtime takes from the world around it, so that a test or a simulation can replace any of it."""

import getpass
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random, SystemRandom

from wakeful.clock import Clock
from wakeful.errors import InvalidArgument
from wakeful.runtime.base.model_cache import Definitions
from wakeful.runtime.base.observers import Observers
from wakeful.runtime.base.registry import Registry
from wakeful.settings import Settings
from wakeful.store.base.records import Lease
from wakeful.store.store import Store
from wakeful.telemetry.redaction import hide_tokens_in_logs
from wakeful.values import check_name

_ID_BYTES, _SECRET_BYTES = 6, 16


@dataclass(slots=True)
class Environment:
    settings: Settings
    store: Store
    registry: Registry
    clock: Clock
    random: Random = field(default_factory=SystemRandom)
    monotonic: Callable[[], float] = time.monotonic
    real_time: Callable[[], float] = time.time
    definitions: Definitions = field(init=False)
    observers: Observers = field(init=False, default_factory=Observers)
    deployed: dict[str, int] = field(init=False, default_factory=dict)
    """By process, the version that this program last deployed."""
    own_workers: set[str] = field(init=False, default_factory=set)
    """The names under which this program is alive as a worker."""
    _last_id_time: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.definitions = Definitions(self.store)
        hide_tokens_in_logs()

    def now(self) -> datetime:
        now = self.clock.now()
        if now.tzinfo is None:
            raise InvalidArgument("the clock must give times with a time zone")
        return now.astimezone(UTC)

    def user(self, given: object) -> str:
        """Who is recorded as having done something."""
        return check_name((self.settings.user or _login()) if given is None else given, "user")

    def new_lease(self) -> Lease:
        return Lease(self.random.getrandbits(63), self.settings.lease)

    def new_identities(self, count: int) -> list[tuple[str, bytes]]:
        """Ids, in order of time, each with a secret."""
        first = max(int(self.real_time() * 1e6), self._last_id_time + 1)
        self._last_id_time = first + count - 1
        size = _ID_BYTES + _SECRET_BYTES
        noise = self.random.randbytes(size * count)
        chunks = (noise[start : start + size] for start in range(0, len(noise), size))
        return [(f"{first + n:014x}{chunk[:_ID_BYTES].hex()}", chunk[_ID_BYTES:]) for n, chunk in enumerate(chunks)]


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # As in a container whose user has no name.
        return f"uid {os.getuid()}"
