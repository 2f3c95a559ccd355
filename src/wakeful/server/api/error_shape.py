"""The one shape of a refusal."""

from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from wakeful import Finding
from wakeful.core.data.reply_tokens import without_tokens
from wakeful.server.errors import Refusal


@dataclass
class BadField:
    field: str
    """Its path, such as `instances.0.key`."""
    message: str


@dataclass
class Error:
    code: str
    """It stays the same between releases."""
    message: str
    details: list[BadField | Finding]
    """The fields that do not fit the schema, or the findings of a `bad-model`."""


def respond(request: Request, refusal: Refusal) -> Response:
    error = {"code": refusal.code, "message": refusal.message, "details": without_tokens(refusal.details)}
    return JSONResponse(error, refusal.status, refusal.headers)
