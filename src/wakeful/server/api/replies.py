"""Answering calls, for a worker with a login."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from wakeful import Outcome, errors
from wakeful.access import Role
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import Body, InQuery, Key, Name, Parameters, TypesBeside, WithVariables
from wakeful.server.request import AppRequest

router = api_router("replies")

ANSWER_ERRORS = [errors.UnknownToken, errors.UnreadableState]


class _ToCall(Body):
    token: str = Field(examples=["REPLY_TOKEN"])
    """The call's reply token."""


class Reply(_ToCall):
    variables: Any = Field(default=None, examples=[{"receipt": "R-1"}])
    """The result: named entries, one bare value, or null for none."""
    types: TypesBeside = {}
    transition: str | None = None
    """The way to leave by."""


class Fault(WithVariables, _ToCall):
    code: Key = Field(examples=["DECLINED"])
    message: str = ""


@dataclass
class Answered:
    outcome: Literal[Outcome.APPLIED, Outcome.DUPLICATE, Outcome.STALE, Outcome.ACCEPTED]
    """`duplicate` if a reply or fault had closed the call, and `stale` if something else had. Both change nothing.

    `accepted` if it is kept for a call that has yet to give its provider's reference.
    """


class Reference(Parameters):
    service: Name
    ref: Name
    """What the service gave to `call.later(ref=...)`."""


@dataclass
class ReplyToken:
    token: str


@router.post("/replies", Role.WORKER, errors=[*ANSWER_ERRORS, errors.UnknownTransition])
def send_reply(request: AppRequest, body: Reply) -> Answered:
    """Answer a call with its result."""
    request.note(target=request.engine.queries.instance_of_token(body.token))
    outcome = request.engine.reply(**body.arguments())
    request.note(outcome, transition=body.transition)
    return Answered(outcome=outcome)


@router.post("/faults", Role.WORKER, errors=ANSWER_ERRORS)
def send_fault(request: AppRequest, body: Fault) -> Answered:
    """Answer a call with a business error."""
    request.note(target=request.engine.queries.instance_of_token(body.token))
    outcome = request.engine.fault(body.token, str(body.code), body.message, body.values())
    request.note(outcome, body.named(), code=body.code)
    return Answered(outcome=outcome)


@router.get("/reply-token", Role.WORKER, errors=[errors.UnknownToken])
def find_reply_token(request: AppRequest, query: InQuery[Reference]) -> ReplyToken:
    """Find a call by its provider's reference."""
    return ReplyToken(token=request.engine.reply_token(query.service, query.ref))
