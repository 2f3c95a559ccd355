"""How long things may wait, and who is told."""

from pydantic import BaseModel, ConfigDict


class WatchdogSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
