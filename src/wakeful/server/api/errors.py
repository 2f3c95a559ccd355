"""The body of every error response."""

from dataclasses import dataclass

from fastapi import Response
from fastapi.responses import JSONResponse

from wakeful import Finding
from wakeful.server.errors import HttpError
from wakeful.server.request import AppRequest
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


def respond(request: AppRequest, error: HttpError) -> Response:
    body = {"code": error.code, "message": error.message, "details": without_tokens(error.details)}
    return JSONResponse(body, error.status, error.headers)
