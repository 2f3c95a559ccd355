"""How long what is finished is kept."""

from pydantic import BaseModel, ConfigDict


class RetentionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
