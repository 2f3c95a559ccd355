"""The services `wakeful.reply` and `wakeful.fault`, which answer whoever started the instance by a message."""

from collections.abc import Callable

from wakeful.bus.envelope import Envelope, Problem
from wakeful.core.data.state import decode_state
from wakeful.errors import GiveUp
from wakeful.model import BODY_CONTENT, FAULT_TO_ORIGINATOR
from wakeful.model.paths import FAULT_CODE_ENTRY, FAULT_REASON_ENTRY
from wakeful.runtime.base.call import Call
from wakeful.store.store import Store


def answer(store: Store, send: Callable[[str, Envelope], None], call: Call) -> None:
    heads = store.instances.heads([call.instance_id])
    starter = decode_state(heads[0].state).starter if heads else None
    is_fault, body = call.service == FAULT_TO_ORIGINATOR, call.variables
    queue = starter and ((is_fault and starter.fault_to) or starter.reply_to)
    if not (starter and queue):
        raise GiveUp("the instance was not started by a message with an address to answer to")
    is_bare = list(body) == [BODY_CONTENT]
    message = Envelope(
        call.idempotency_key, call.process, body[BODY_CONTENT] if is_bare else body, starter.correlation_id
    )
    if is_fault:
        code, reason = body.get(FAULT_CODE_ENTRY, body.get("code")), body.get(FAULT_REASON_ENTRY, body.get("message"))
        message.fault = Problem(str(code or "FAULT"), str(reason or ""))
    send(queue, message)
