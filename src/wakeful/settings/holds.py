"""When a failing service's calls are held, and how they are let go."""

from pydantic import BaseModel, ConfigDict


class HoldSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
