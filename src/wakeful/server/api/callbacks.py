"""Where a service answers later. The reply token is its credential, so it needs no login."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from fastapi import Path
from starlette.concurrency import run_in_threadpool

from wakeful.errors import BadMessage, UnstorableValue
from wakeful.server.api.replies import ANSWER_ERRORS, Answered
from wakeful.server.api.routing import JSON, ApiRoute, refuse_unknown_parameters
from wakeful.server.auth import AuthRouter
from wakeful.server.request import AppRequest

router = AuthRouter(route_class=ApiRoute, tags=["replies"])

_ANSWER = {
    "description": 'Any JSON is the reply, as it is, and an empty body is no result. A fault is `{"fault": {"code": '
    '"DECLINED", "message": "no funds"}}`, perhaps with its variables as `body` and their `types`. With `failure` in '
    "place of `fault`, the call has failed for good.",
    "content": {JSON: {"schema": {"examples": [{"receipt": "R-1"}]}}},
}


@router.post(
    "/callbacks/{token:path}",
    None,
    errors=[*ANSWER_ERRORS, BadMessage, UnstorableValue],
    openapi_extra={"requestBody": _ANSWER},
)
async def call_back(
    request: AppRequest, token: Annotated[str, Path(description="The call's reply token.")]
) -> Answered:
    """Answer a call, with no login.

    This is the address that an HTTP service gets as `reply_to`. Send it again after a 5xx, and never after a 4xx.
    """
    engine = request.engine
    engine.queries.instance_of_token(token)  # A malformed token is a 404, whatever else is wrong.
    # A query in the setting is for a gateway on the way here.
    own = parse_qs(urlsplit(engine.settings.callback_url or "").query, keep_blank_values=True)
    refuse_unknown_parameters(request, own)
    return Answered(outcome=await run_in_threadpool(engine.callbacks.apply_posted, token, await request.body()))
