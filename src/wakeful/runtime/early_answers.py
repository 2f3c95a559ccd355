"""A provider may call back before its call has returned `call.later(ref=...)`.

That reference gets a reply token of its own, and an answer with it is kept until the call has given the reference.
Each side stores its part and then looks for the other's, so one of the two finds both.
"""

import logging
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection
from datetime import timedelta
from hashlib import blake2b
from hmac import compare_digest

from msgspec.structs import replace

from wakeful.core.accept import Outcome
from wakeful.core.data import reply_tokens
from wakeful.errors import UnknownToken
from wakeful.failure import Failure
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.group_commit import GroupCommit
from wakeful.runtime.step import inbox
from wakeful.runtime.step.inputs import Answer, ReportFault
from wakeful.runtime.step.submission import Submission
from wakeful.store.queries.answers import EarlyAnswer
from wakeful.store.store import is_outage

log = logging.getLogger("wakeful")

KEPT_FOR = timedelta(days=7)
CLAIMED_WITHIN = timedelta(minutes=10)
"""Longer than a try takes by default. The watchdog reports an answer that has waited for so long."""
DELIVERY_BATCH = 500
_NO_INSTANCE = "06" + "00" * 12
"""It begins as ids do, so that logs hide these tokens too."""


def reply_token(environment: Environment, service: str, ref: str) -> str:
    store, route = environment.store, environment.settings.routes.get(service)
    if token := store.early_answers.reply_token(service, ref):
        return token
    # A service behind a queue sends its reference after the try has ended.
    if ref and ((route and route.queue) or store.calls.is_any_under_way(service)):
        return _sign(environment, urlsafe_b64encode(f"{service}\n{ref}".encode()).decode().rstrip("="))
    if token := store.early_answers.reply_token(service, ref):  # The last try may have ended between the two questions.
        return token
    raise UnknownToken(f"no call to {service!r} has the reference {ref!r}")


def keep_if_early(
    environment: Environment, group_commit: GroupCommit, answer: Answer, connection: object
) -> Outcome | Answer:
    """Gives the outcome if the answer is kept, or else the answer to submit, with the token of its call."""
    if not (isinstance(answer.token, str) and (subject := answer.token[reply_tokens.LENGTH :]) and answer.ends_call):
        return answer
    store = environment.store
    reply_tokens.read_unverified(answer.token)
    group_commit.refuse_inside_step()
    if not compare_digest(_sign(environment, subject), answer.token):
        raise reply_tokens.unknown_token()
    service, _, ref = urlsafe_b64decode(f"{subject}==").decode().partition("\n")
    if token := store.early_answers.reply_token(service, ref):
        return replace(answer, token=token)
    early = EarlyAnswer(service, ref, inbox.encode(answer))
    if connection is None:
        is_first = store.early_answers.add(early, environment.now())
        deliver(environment, group_commit, [ref])
    else:
        with store.join(connection) as transaction:
            is_first = transaction.early_answers.add(early, environment.now())
    return Outcome.ACCEPTED if is_first else Outcome.DUPLICATE


def deliver(environment: Environment, group_commit: GroupCommit, references: Collection[str] | None) -> None:
    """Apply those with these references, or any, whose calls are known by now."""
    kept = environment.store.early_answers
    while due := kept.due(references, environment.now() - KEPT_FOR, DELIVERY_BATCH):
        for early in due:
            if early.reply_token:
                _apply(group_commit, early.data, early.reply_token)
            else:
                log.warning("an answer is dropped: no call to %r got the reference %r", early.service, early.reference)
        kept.remove(due)


def _apply(group_commit: GroupCommit, data: bytes, token: str) -> None:
    """Its sender has long gone, so an answer that cannot be used fails its call."""
    id = reply_tokens.read_unverified(token).instance_id
    try:
        answer = inbox.decode(data)
        assert isinstance(answer, Answer)
        group_commit.submit(replace(answer, token=token), id)
    except Exception as error:
        if is_outage(error):
            raise
        failure = Submission(ReportFault(token, Failure.of(error), {}), id)
        group_commit.execute([failure])
        if is_outage(failure.error):
            raise failure.error from error
        log.warning("an early answer for instance %s cannot be used: %s", id, error)


def _sign(environment: Environment, subject: str) -> str:
    key = blake2b(f"early\n{subject}".encode(), key=environment.store.bus.identity().secret).digest()
    return reply_tokens.sign(key, _NO_INSTANCE, 0, 0) + subject
