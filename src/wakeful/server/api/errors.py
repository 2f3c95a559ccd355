"""The body of every error response."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from wakeful import Finding
from wakeful.errors import WakefulError
from wakeful.server.errors import HttpError, http_error_for
from wakeful.telemetry.redaction import without_tokens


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


def respond(request: Request, error: HttpError) -> Response:
    body = {"code": error.code, "message": error.message, "details": without_tokens(error.details)}
    return JSONResponse(body, error.status, error.headers)


def error_responses(*kinds: type[WakefulError]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: the errors that are its own."""
    codes: dict[int, list[str]] = {}
    for kind in kinds:
        codes.setdefault(http_error_for(kind()).status, []).append(kind.code)
    return {status: {"x-codes": each} for status, each in codes.items()}
