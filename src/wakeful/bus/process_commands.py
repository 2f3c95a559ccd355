"""Commands to the engine that arrive as messages, as with JBossESB's BpmProcessor."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, Protocol

from wakeful import arguments
from wakeful.bus.envelope import Envelope, Problem, misspelt
from wakeful.core.data.state import Sender, decode_state
from wakeful.core.kernel import mappings
from wakeful.errors import (
    BadMessage,
    Fault,
    GiveUp,
    InvalidArgument,
    OutcomeUnknown,
    StoreError,
    UnknownInstance,
    WakefulError,
)
from wakeful.expressions import MISSING
from wakeful.model import BODY_CONTENT, FAULT_TO_ORIGINATOR, Request
from wakeful.model.checks.traversal import Layout
from wakeful.model.paths import FAULT_CODE_ENTRY, FAULT_REASON_ENTRY
from wakeful.runtime.base.call import Call
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step.submission import StoredKey
from wakeful.runtime.submitter import Submitter
from wakeful.settings.routes import Route, message_path
from wakeful.store.base.records import fit_key
from wakeful.store.store import Store
from wakeful.values import as_key, check_name, decode_variables, encode_variables
from wakeful.views.instances import Instance


class Operations(Protocol):
    """The engine's, which is built above the bus."""

    @property
    def deploy(self) -> Callable[..., object]: ...
    @property
    def publish(self) -> Callable[..., object]: ...
    @property
    def signal(self) -> Callable[..., object]: ...
    @property
    def cancel(self) -> Callable[..., object]: ...
    def instance(self, id: str) -> Instance: ...
    def instances(self, process: str, *, key: object) -> Iterator[Instance]: ...


_INSTANCE = ("instance_id", "jbpmProcessInstId", "process", "key")
_ENTRIES = {
    "deploy": ("model", BODY_CONTENT),
    "create": ("process", "key", "variables"),
    "start": ("process", "key", "variables", "transition"),
    "signal": (*_INSTANCE, "at", "wait", "transition", "variables"),
    "cancel": _INSTANCE,
    "variables": _INSTANCE,
    "publish": ("name", "key", "variables", "ttl"),
}


def _from_body(route: Route) -> list[str]:
    """The arguments that the route neither fixes nor maps."""
    in_route = {"instance_id": route.instance, "variables": route.esbToBpmVars}
    known = _ENTRIES[route.command or ""]
    return [name for name in known if in_route.get(name, getattr(route, name, None)) is None]


def refuse_misplaced(routes: Mapping[str, Route], document: dict[str, Any]) -> None:
    """An envelope may have other fields, but a command must not run without an argument or address among them."""
    if flaw := misspelt(document, ("reply_to", "fault_to")):
        raise BadMessage(flaw)
    body, route = document.get("body"), routes.get(str(document.get("service")))
    for name in _from_body(route) if route and route.command else ():
        if document.get(name) is not None and not (isinstance(body, dict) and name in body):
            raise BadMessage(f"{name!r} belongs in the command's body, not beside it")


class _Message:
    """A command's arguments: those that its route fixes or maps, and otherwise the body's entries of those names."""

    def __init__(self, route: Route, body: dict[str, Any]) -> None:
        self._route, self._body, self.ttl = route, body, body.get("ttl")

    def refuse_unknown(self, may_hold_anything: Callable[[], bool]) -> None:
        """A route may pick what it wants from a message, but only variables that it maps leave no data behind."""
        route = self._route
        known, given = _ENTRIES[route.command or ""], [name for name, each in self._body.items() if each is not None]
        if flaw := misspelt(given, _from_body(route)):
            raise InvalidArgument(flaw)
        mapped = [message_path(path)[:1] for path in (route.key, route.instance) if path]
        picks = route.esbToBpmVars is not None if "variables" in known else bool(mapped)
        unknown = [name for name in given if name not in known and (name,) not in mapped]
        if unknown and not (picks or may_hold_anything()):
            takes = ", ".join(name for name in known if name != BODY_CONTENT)
            raise InvalidArgument(f"the command {route.command} has no entry {unknown[0]!r:.80}; it takes {takes}")

    def text(self, name: str) -> str | None:
        fixed = getattr(self._route, name, None)
        return arguments.optional_text(self._body.get(name) if fixed is None else fixed, name)

    def process(self) -> str:
        return check_name(self.text("process"), "the command's process")

    def key(self) -> str | None:
        return as_key(self._at(self._route.key) if self._route.key else self._body.get("key"), "key")

    def instance(self) -> object:
        if self._route.instance:
            return self._at(self._route.instance)
        return self._body.get("instance_id", self._body.get("jbpmProcessInstId"))

    def variables(self) -> object:
        if self._route.esbToBpmVars is None:
            return self._body.get("variables")
        copies = [each.as_copy() for each in self._route.esbToBpmVars]
        return decode_variables(mappings.from_message(copies, self._body))

    def model(self) -> str | bytes:
        model = self._body.get("model", self._body.get(BODY_CONTENT))
        # Other text would be taken for a path on this machine.
        if isinstance(model, bytes) or (isinstance(model, str) and model.lstrip("\ufeff \t\r\n").startswith("<")):
            return model
        raise InvalidArgument("the command's model must be the XML itself, or the bytes of a file")

    def _at(self, path: str) -> object:
        value = mappings.reach(self._body, message_path(path))
        if value is MISSING or value is None:
            raise InvalidArgument(f"the message has nothing at {path}")
        return value


class ProcessCommands:
    def __init__(self, environment: Environment, engine: Operations, submitter: Submitter) -> None:
        self._environment, self._engine, self._submitter = environment, engine, submitter

    def run(self, route: Route, sender: Sender | None, call: Call) -> Any:
        """Only `variables` has a reply. A refusal is a fault, with the error's code."""
        message = _Message(route, call.variables)
        try:
            message.refuse_unknown(partial(self._may_send_all_variables, call))
            if route.command == "variables":
                return call.end(self._variables(message, sender))
            # It counts for the service, as a repeat may find another instance by its business key.
            once = StoredKey(fit_key(f"command\n{call.service}\n{check_name(call.idempotency_key, 'message_id')}"))
            self._change(route.command, message, sender, f"bus:{call.service}", once)
        except (StoreError, OutcomeUnknown):
            raise
        except WakefulError as error:
            raise Fault(error.code, str(error)) from error
        # A token that has called waits on only for a new instance, as nothing else would ever answer it.
        return call.later() if call.message_id or route.command in ("create", "start") else call.end()

    def _may_send_all_variables(self, call: Call) -> bool:
        """False for a message from a queue, and for a step that names each entry that it sends."""
        if call.message_id is not None:
            return False
        for head in self._environment.store.instances.heads([call.instance_id]):
            parts = Layout(self._environment.definitions.graph(head.process, head.version).model).parts()
            here = [part for part, element, _ in parts if isinstance(part, Request) and element == call.element]
            sent = [request.mappings for request in here if request.service == call.service]
            return not sent or None in sent
        return True

    def _change(
        self, command: str | None, message: _Message, sender: Sender | None, user: str, once: StoredKey
    ) -> None:
        engine, records, text = self._engine, self._environment.store.idempotency, message.text
        if command == "deploy":
            if not records.results([once.text]):  # A late repeat must not undo a newer deployment.
                engine.deploy(message.model(), make_latest=True)
                records.add(once.text)
        elif command == "publish":
            options = {"key": message.key(), "variables": message.variables(), "ttl": message.ttl}
            engine.publish(text("name"), **options, user=user, idempotency_key=sha256(once.text.encode()).hexdigest())
        elif command in ("create", "start"):
            self._submitter.start(
                message.process(), None, encode_variables(message.variables()), message.key(), once,
                waits_for_signal=command == "create",
                transition=text("transition") if command == "start" else None,
                starter=sender,
            )  # fmt: skip
        else:
            try:
                id = self._instance_id(message)
            except (UnknownInstance, InvalidArgument):
                if records.results([once.text]):
                    return  # The first delivery may have ended the instance that the key found then.
                raise
            if command == "cancel":
                engine.cancel(id, user=user, idempotency_key=once)
            else:
                place = {name: text(name) for name in ("at", "wait", "transition")}
                engine.signal(id, **place, variables=message.variables(), user=user, idempotency_key=once)

    def _variables(self, message: _Message, sender: Sender | None) -> dict[str, Any]:
        if not (sender and sender.reply_to):
            raise InvalidArgument("the message has no reply_to, to which the variables would go")
        return self._engine.instance(self._instance_id(message, or_ended=True)).variables

    def _instance_id(self, message: _Message, or_ended: bool = False) -> str:
        if (given := message.instance()) is not None:
            return arguments.instance_id(given)
        if (key := message.key()) is None:
            raise InvalidArgument("the command needs an instance_id, or a process and a key")
        process, live, newest = message.process(), "", ""
        for instance in self._engine.instances(process, key=key):
            if instance.ended_at is None and live:
                raise InvalidArgument(f"several live instances of {process!r} have the key {key!r}")
            live, newest = live if instance.ended_at else instance.id, instance.id
        if not (live or (or_ended and newest)):
            raise UnknownInstance(f"no live instance of {process!r} has the key {key!r}")
        return live or newest


def answer_starter(store: Store, send: Callable[[str, Envelope], None], call: Call) -> None:
    """The services `wakeful.reply` and `wakeful.fault`, which answer whoever started the instance by a message."""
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
