"""The operator's console."""

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from wakeful.server.guard import guarded_router
from wakeful.server.refusals import Refusal

router = guarded_router()


def respond(request: Request, refusal: Refusal) -> Response:
    return JSONResponse({"code": refusal.code, "message": refusal.message}, refusal.status, refusal.headers)
