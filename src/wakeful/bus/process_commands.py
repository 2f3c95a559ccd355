"""Commands to the engine that arrive as messages, as with JBossESB's BpmProcessor."""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from typing import Any

from wakeful import arguments
from wakeful.bus.envelope import misspelt
from wakeful.core import accept
from wakeful.core.data.state import Sender
from wakeful.core.kernel import mappings
from wakeful.errors import (
    BadMessage,
    Fault,
    InvalidArgument,
    OutcomeUnknown,
    StoreError,
    UnknownInstance,
    WakefulError,
)
from wakeful.expressions import MISSING
from wakeful.model import BODY_CONTENT, Request
from wakeful.model.checks.traversal import Layout
from wakeful.runtime.base.call import Call
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step import inputs
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.submission import Input
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.settings.routes import Route, message_path
from wakeful.store.base.records import Selection, fit_key
from wakeful.values import Encoded, as_key, check_name, decode_value, encode_variables
from wakeful.views.instances import view_instance

PAGE = 100

Deploy = Callable[[str | bytes], object]
Publish = Callable[..., object]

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


class _Start(inputs.Start, frozen=True):
    starter: Sender | None = None
    transition: str | None = None

    def apply(self, draft: Draft) -> str:
        id = super().apply(draft)
        if not draft.exists:
            if self.starter and self.starter.reply_to:
                raise InvalidArgument(f"the singleton {self.process!r} runs already, as {id}, and would never answer")
            return id
        draft.step().state.starter = self.starter
        if self.transition is not None:
            draft.advance()
            accept.signal(draft.step(), None, None, self.transition, {})
        return id


class _Message:
    """A command's arguments: those that its route fixes or maps, and otherwise the body's entries of those names."""

    def __init__(self, route: Route, body: dict[str, Any]) -> None:
        self._route, self._body = route, body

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

    def ttl(self) -> dict[str, Any]:
        """As a keyword argument, if there is one."""
        return {} if self._body.get("ttl") is None else {"ttl": self._body["ttl"]}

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

    def values(self) -> Encoded:
        if self._route.esbToBpmVars is None:
            return encode_variables(self._body.get("variables"))
        return mappings.from_message([each.as_copy() for each in self._route.esbToBpmVars], self._body)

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
    def __init__(self, environment: Environment, supervisor: Supervisor, deploy: Deploy, publish: Publish) -> None:
        self._environment, self._supervisor, self._deploy, self._publish = environment, supervisor, deploy, publish

    def run(self, route: Route, sender: Sender | None, call: Call) -> Any:
        """Only `variables` has a reply. A refusal is a fault, with the error's code."""
        message = _Message(route, call.variables)
        try:
            message.refuse_unknown(partial(self._may_send_all_variables, call))
            if route.command == "variables":
                return call.end(self._variables(message, sender))
            receipt = fit_key(f"command\n{call.service}\n{check_name(call.idempotency_key, 'message_id')}")
            author = f"bus:{call.service}"
            if route.command == "deploy":
                self._deploy_once(message, receipt)
            elif route.command == "publish":
                self._publish_once(message, author, receipt)
            else:
                self._change(route, message, sender, author, receipt)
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

    def _deploy_once(self, message: _Message, receipt: str) -> None:
        """A late repeat must not undo a newer deployment."""
        store = self._environment.store
        if not store.idempotency.results([receipt]):
            self._deploy(message.model())
            store.idempotency.add(receipt)

    def _publish_once(self, message: _Message, author: str, receipt: str) -> None:
        variables = {name: decode_value(value) for name, value in message.values().items()}
        once = sha256(receipt.encode()).hexdigest()
        self._publish(
            message.text("name"),
            key=message.key(),
            variables=variables,
            user=author,
            idempotency_key=once,
            **message.ttl(),
        )

    def _change(self, route: Route, message: _Message, sender: Sender | None, author: str, receipt: str) -> None:
        input: Input
        try:
            if route.command == "cancel":
                id, input = self._instance_id(message), inputs.Cancel(author)
            elif route.command == "signal":
                place = (message.text("at"), message.text("wait"), message.text("transition"))
                id, input = self._instance_id(message), inputs.Signal(*place, message.values(), author)
            else:
                ((id, secret),) = self._environment.new_identities(1)
                input = self._start(route, message, sender, secret)
        except (UnknownInstance, InvalidArgument):
            # The first delivery may have ended the instance that the key found then.
            if self._environment.store.idempotency.results([receipt]):
                return
            raise
        self._supervisor.group_commit.submit(input, id, receipt)

    def _start(self, route: Route, message: _Message, sender: Sender | None, secret: bytes) -> _Start:
        transition = message.text("transition") if route.command == "start" else None
        waits = route.command == "create" or transition is not None
        return _Start(message.process(), None, message.key(), message.values(), secret, waits, sender, transition)

    def _variables(self, message: _Message, sender: Sender | None) -> dict[str, Any]:
        if not (sender and sender.reply_to):
            raise InvalidArgument("the message has no reply_to, to which the variables would go")
        id = self._instance_id(message, or_ended=True)
        snapshot = self._environment.store.instances.snapshot(id)
        if snapshot is None:
            raise arguments.unknown_instance(id)
        return view_instance(snapshot, self._environment.definitions).variables

    def _instance_id(self, message: _Message, or_ended: bool = False) -> str:
        if (given := message.instance()) is not None:
            return arguments.instance_id(given)
        if (key := message.key()) is None:
            raise InvalidArgument("the command needs an instance_id, or a process and a key")
        selection, live, newest = Selection(process=message.process(), key=key), [], ""
        while page := self._environment.store.instances.snapshots(selection, newest, PAGE):
            live += [each.head.id for each in page if each.head.ended_at is None]
            newest = page[-1].head.id
            if len(live) > 1:
                raise InvalidArgument(f"several live instances of {selection.process!r} have the key {key!r}")
        if not (live or (or_ended and newest)):
            raise UnknownInstance(f"no live instance of {selection.process!r} has the key {key!r}")
        return live[0] if live else newest
