"""When a failing service's calls are held, and how they are let go."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from wakeful.settings.spans import PositiveSpan, Span

MOST_FAILURES = 1_000
HIGHEST_RATE = 1_000_000

Failures = Annotated[int, Field(ge=2, le=MOST_FAILURES)]
Rate = Annotated[float, Field(ge=0.001, le=HIGHEST_RATE)]


class HoldPolicy(BaseModel):
    """All times are by the engine's clock, and rates are calls a second across all workers."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    enabled: bool = True
    """Whether the engine holds a service by itself. An operator always can."""
    failures: Failures = 20
    """So many instances must fail, with no success in between."""
    failing_for: Span = timedelta(seconds=5)
    """And the failures must go on for so long."""
    probe_every: PositiveSpan = timedelta(seconds=5)
    """The pause before the first probes. It doubles up to `max_probe_every`."""
    max_probe_every: PositiveSpan = timedelta(minutes=1)
    free_probes_for: Span = timedelta(days=1)
    """After that a failed probe uses up a try, so that bad instances on a quiet service do not wait for ever."""
    release_rate: Rate = 5
    double_every: PositiveSpan = timedelta(seconds=5)
    """How often the rate doubles, as long as calls succeed."""
    max_release_rate: Rate = HIGHEST_RATE
    relapse: Failures = 5
    """So many instances that fail in a row stop a release."""


class HoldSettings(HoldPolicy):
    services: dict[str, HoldPolicy] = {}
    """What a service does not set here, it takes from above."""

    def policy(self, service: str) -> HoldPolicy:
        own = self.services.get(service)
        return self if own is None else self.model_copy(update=own.model_dump(exclude_unset=True))
