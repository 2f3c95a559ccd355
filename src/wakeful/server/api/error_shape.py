"""The one shape of a refusal."""

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from wakeful.core.data.reply_tokens import without_tokens
from wakeful.server.api.definitions import Finding
from wakeful.server.api.schemas import View
from wakeful.server.errors import Refusal


class BadField(View):
    field: str
    """Its path, such as `instances.0.key`."""
    message: str


class Error(View):
    code: str
    """It stays the same between releases."""
    message: str
    details: list[BadField | Finding]
    """The fields that do not fit the schema, or the findings of a `bad-model`."""


def respond(request: Request, refusal: Refusal) -> Response:
    error = {"code": refusal.code, "message": refusal.message, "details": without_tokens(refusal.details)}
    return JSONResponse(error, refusal.status, refusal.headers)
