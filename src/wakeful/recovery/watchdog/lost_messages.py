"""Messages that were accepted, and that no wait will get."""

import shlex
from datetime import datetime

from wakeful.core.data.effects import BROADCASTS
from wakeful.recovery.watchdog.findings import Diagnosis, Occurrence, Problem, ProblemKind
from wakeful.reserved_names import is_users
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.message_expiry import still_awaited
from wakeful.store.queries.messages import MESSAGE_BATCH, ExpiredMessage
from wakeful.text import moment_text

SEND_AGAIN = "It can be sent again, also under the same idempotency key."


def lost_among(environment: Environment, expired: list[ExpiredMessage]) -> list[ExpiredMessage]:
    awaited = still_awaited(environment, (each.message for each in expired))
    return [each for each in expired if is_users(each.message.name) and each.message.id not in awaited]


def check_messages(environment: Environment, diagnosis: Diagnosis, now: datetime, is_thorough: bool) -> None:
    """Unless it `is_thorough`, it reads only those that have expired last."""
    for page in () if diagnosis.ignores(ProblemKind.EXPIRED) else environment.store.messages.expired(now):
        _note_all(diagnosis, lost_among(environment, [each for each in page if not each.is_past]))
        if len(page) >= MESSAGE_BATCH and not is_thorough:
            diagnosis.unchecked.add(ProblemKind.EXPIRED)
            return


def _note_all(diagnosis: Diagnosis, lost: list[ExpiredMessage]) -> None:
    for each in lost:
        message = each.message
        since = message.published_at if each.refusal else message.expires_at
        problem = Problem(
            ProblemKind.EXPIRED,
            f"expired:{message.name}",
            f"Messages named {message.name} were never delivered",
            f"the {describe_loss(each)}",
            f"`wakeful messages --name {shlex.quote(message.name)}` lists them. Send again those that still matter, "
            "and add `--discard` to delete the rest.",
            since,
            each.instance_id,
        )
        diagnosis.note(problem, occurrence=Occurrence(since, each.instance_id or f"the message {message.id}"))


def describe_loss(lost: ExpiredMessage) -> str:
    message = lost.message
    assert message.expires_at
    what = f"{'signal' if message.mailbox == BROADCASTS else 'message'} {message.name}"
    key = f" with the key {message.mailbox}" if message.mailbox.strip() else ""
    end = f"was refused: {lost.refusal}" if lost.refusal else f"expired at {moment_text(message.expires_at)}"
    return f"{what}{key} came at {moment_text(message.published_at)}, and {end}"
