"""The settings of the HTTP server."""

from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field

from wakeful.settings.spans import LongSpan, PositiveSpan


class ServerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8080, ge=0, le=65_535)
    proxies: str = "127.0.0.1,::1"
    """The addresses whose X-Forwarded-For and X-Forwarded-Proto are believed."""
    max_body: int = Field(default=16 * 1024 * 1024, ge=1_024)
    """In bytes."""
    session: PositiveSpan = timedelta(hours=12)
    """How long a login to the console lasts."""
    audit_retention: LongSpan = timedelta(days=365)
