"""What a handler sees. All that it does is held back, and takes effect only if it returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from copy import copy, deepcopy
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct, field

from wakeful.core.data.effects import NewInstance, ScheduleUpdate
from wakeful.core.data.instance_messages import CancelRequest, InstanceMessage, NotifyOnEnd
from wakeful.core.data.state import EndNotification, Status
from wakeful.core.data.tokens import ROOT, OpenTask, Slots, Token
from wakeful.core.kernel import facts, loop_results, new_instances, updates, variables
from wakeful.core.kernel.step import MAX_TOKENS, Lookups, Step, StepAborted
from wakeful.core.kernel.task_context import TaskContext, as_user
from wakeful.errors import InvalidArgument, Misuse
from wakeful.expressions import Expression, evaluate
from wakeful.failure import Failure
from wakeful.model import LoopCondition
from wakeful.text import shown
from wakeful.values import Encoded, as_key, check_name, decode_value, encode_value, encode_variables

MAX_STATUSES = 1_000


class MissingHandler(Exception):
    """This program lacks the handler, though another may have it."""

    def __init__(self, name: str) -> None:
        self.name = name


class ActionFailed(Exception):
    """Carries an error of user code, which the model may handle, as opposed to an error of routing."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Variables(MutableMapping[str, Any]):
    """Variables as a dict. Changes made inside a value count too."""

    _read_by_name: set[str] | None = None
    """What had been read when all were first listed, as by `dict(ctx.variables)`."""

    def __init__(self, step: Step, chain: list[Slots], written: list[Slots] | None = None) -> None:
        self._step = step
        self._chain, self._written = chain, written or chain
        self._values: dict[str, Any] = {}
        self._as_read: Encoded = {}
        self._deleted: set[str] = set()
        self._read: set[str] = set()
        self._changed: Encoded = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._read.add(name)
            data = None if name in self._deleted else variables.read(self._step, self._chain, name)
            if data is None:
                raise KeyError(name)
            self._as_read[name], self._values[name] = data, decode_value(data)
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[check_name(name, "a variable's name")] = value
        self._deleted.discard(name)
        # Even an equal value is a write, which a parallel run then keeps as its own.
        self._as_read.pop(name, None)

    def __delitem__(self, name: str) -> None:
        self[name]
        del self._values[name]
        self._deleted.add(name)

    def __iter__(self) -> Iterator[str]:
        if self._read_by_name is None:
            self._read_by_name = set(self._read)
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return repr(dict(self))

    def _names(self) -> list[str]:
        return [name for name in variables.visible(self._chain) | self._values if name not in self._deleted]

    def prepare(self) -> Callable[[], None] | None:
        """Encode the changes, which may fail, and give a function that applies them. None if there are none."""
        encoded = {name: encode_value(value, f"variables.{name}") for name, value in self._values.items()}
        changed = self._changed = {name: data for name, data in encoded.items() if data != self._as_read.get(name)}

        def apply() -> None:
            for name in self._deleted:
                variables.delete(self._step, self._chain, name)
            variables.write(self._step, self._written, changed)

        return apply if changed or self._deleted else None


class Context:
    """The one argument of a handler."""

    _conditions: tuple[LoopCondition, ...] = ()

    def __init__(
        self,
        step: Step,
        token: Token,
        element: str | None,
        event: str,
        config: dict[str, Any],
        error: Failure | None,
        task: OpenTask | None = None,
        chain: list[Slots] | None = None,
    ) -> None:
        self._step, self._token, self._task = step, token, task
        if token.parent != ROOT:
            loop_results.show_to_code(step, token)
        self.variables = Variables(step, chain or variables.scopes(step, token, task))
        """All that the token sees. A new name becomes a process variable."""
        self.locals = Variables(step, [variables.own_scope(step, token)])
        """The token's own variables, which parallel branches do not share."""
        self.instance_id: str = step.instance_id
        self.process: str = step.graph.model.name
        self.key: str | None = step.key
        self.element = element
        self.event = str(event)
        self.config: dict[str, Any] = deepcopy(config) if config else {}
        self.now: datetime = step.now
        self.error = error
        """In an exception handler, what failed."""
        self.args: tuple[Any, ...] = ()
        """The arguments, where the model writes a call such as `${bean.method(x)}`."""
        self.task = TaskContext(step, task, Variables(step, [task.variables])) if task else None
        """In a task's listener, timer or assignment."""
        self.asked = Asked()

    def call(self, service: str, variables: Mapping[str, Any] | None = None) -> None:
        """Make a state proxy's call. With no variables given, all visible ones are sent."""
        if self.asked.call is not None:
            raise Misuse("a state proxy makes one call")
        self.asked.call = self._request(service, variables)

    def notify(self, service: str, variables: Mapping[str, Any] | None = None) -> None:
        """Send a one-way call once this step is stored. With no variables given, all visible ones are sent."""
        self.asked.notifications.append(self._request(service, variables))

    def leave(self, transition: str | None = None) -> None:
        """Leave the node by that transition, or by the default. Returning the name does the same."""
        self.asked.leaves, self.asked.transition = True, transition

    def fork(self, items: Iterable[Any], variable: str, transition: str | None = None) -> None:
        """Leave with one token for each item, which it has in that variable of its own. They meet at a join."""
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise InvalidArgument(f"fork takes a list of items, not {type(items).__name__}")
        encoded = [encode_value(item, variable) for item in islice(items, MAX_TOKENS + 1)]
        if not 0 < len(encoded) <= MAX_TOKENS:
            raise InvalidArgument(f"fork takes 1 to {MAX_TOKENS:,} items; with none, take another transition")
        self.leave(transition)
        self.asked.branches = check_name(variable, "a variable's name"), encoded

    def move_to(self, node: str) -> None:
        """Leave for that node, though no transition leads there."""
        self.asked.leaves, self.asked.destination = True, _text(node, "a node's name")

    def create_task(
        self, name: str | None = None, *, assignee: str | None = None, variables: Mapping[str, Any] | None = None
    ) -> None:
        """Create one of this node's tasks, by default its first, with these variables of its own."""
        name = None if name is None else _text(name, "a task's name")
        self.asked.tasks.append((name, as_user(assignee), encode_variables(variables)))

    def fire(self, event: str) -> None:
        """Run the model's actions for an event type of its own, once this handler has returned."""
        self.asked.events.append(check_name(event, "an event's type"))

    def start(
        self,
        process: str,
        variables: Mapping[str, Any] | None = None,
        *,
        key: object = None,
        at: str | None = None,
        on_end: str | None = None,
    ) -> str:
        """Start a process as a new root, with this step, and give its id, or that of the singleton that is running.

        `at` names a start event. `on_end` names a message that it sends, with this instance's key, when it ends.
        Raises the Fault `StartFailed`.
        """
        step = self._step
        with new_instances.failing_as_fault(f"start {shown(process)}"):
            name, text = check_name(process, "a process's name"), as_key(key, "key")
            version, values = step.lookups.version_to_call(name, "latest", None), encode_variables(variables)
            at = None if at is None else _text(at, "at")
            notification = None if on_end is None else EndNotification(check_name(on_end, "a message's name"), step.key)
            holder = new_instances.running(step, name, version, text, self.asked.new_instances)
            if holder is None:
                self.asked.new_instances.append(new_instances.root(step, name, version, text, values, at, notification))
        if holder and notification:
            self.asked.outbox.append((holder, NotifyOnEnd(notification)))
        return holder or self.asked.new_instances[-1].id

    def reinvoke(self, variables: Mapping[str, Any] | None = None) -> None:
        """Complete this instance, and start its next run with just these variables. Raises the Fault `StartFailed`."""
        with new_instances.failing_as_fault("re-invoke"):
            values = encode_variables(variables)
        if self._step.state.status is Status.ACTIVE:
            new_instances.successor(self._step, values)
            self.asked.successor = values

    def statuses(self, ids: Iterable[str]) -> dict[str, Status]:
        """How other instances stand now. One that does not exist is left out."""
        is_list = isinstance(ids, Iterable) and not isinstance(ids, str)
        asked = {check_name(id, "an instance's id") for id in islice(ids if is_list else (), MAX_STATUSES + 1)}
        if not is_list or len(asked) > MAX_STATUSES:
            raise InvalidArgument(f"statuses takes a list of up to {MAX_STATUSES:,} ids")
        planned = {new.id: Status.ACTIVE for new in self.asked.new_instances if new.id in asked}
        return planned | self._step.lookups.statuses(asked)

    def cancel(self, instance_id: str, *, user: str | None = None) -> None:
        """Cancel another instance once this step is stored, unless it has ended. `user` has asked for it."""
        user = as_key(user, "user")
        if self.statuses([instance_id]).get(instance_id) in (Status.ACTIVE, Status.SUSPENDED):
            self.asked.outbox.append((instance_id, CancelRequest(self.instance_id, user)))

    def evaluate(self, text: str) -> Any:
        """The value of text with `#{...}` in it, such as a setting in `config`."""
        others = facts.resolver(self._step, self._token, [{}], self._task, visible=lambda: dict(self.variables))

        def resolve(name: str) -> Any:
            return self.variables[name] if name in self.variables else others(name)

        return evaluate(Expression(_text(text, "an expression")), resolve)

    def _request(self, service: str, variables: Mapping[str, Any] | None) -> tuple[str, Encoded]:
        body = self.variables if variables is None else variables
        return check_name(service, "a service's name"), encode_variables(body)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidArgument(f"{what} must be text, not {shown(value)}")
    return value


class Asked(Struct):
    """What a handler wants besides changes to variables. For the interpreter, not for handlers."""

    call: tuple[str, Encoded] | None = None
    notifications: list[tuple[str, Encoded]] = field(default_factory=list)
    leaves: bool = False
    transition: str | None = None
    branches: tuple[str, list[bytes]] | None = None
    destination: str | None = None
    tasks: list[tuple[str | None, str | None, Encoded]] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    new_instances: list[NewInstance] = field(default_factory=list)
    successor: Encoded | None = None
    outbox: list[tuple[str, InstanceMessage]] = field(default_factory=list)
    schedules: list[ScheduleUpdate] = field(default_factory=list)


def changes_of(ctx: Context) -> list[Callable[[], None]]:
    """Functions that apply what a handler has changed, and cannot fail."""
    changeable: list[Any] = [ctx.locals, ctx.variables, *((ctx.task.variables, ctx.task) if ctx.task else ())]
    return [apply for each in changeable if (apply := each.prepare())]


def tested_writes(ctx: Context) -> list[Callable[[], None]]:
    """After `changes_of`, from whose writes it takes those that the runs of a parallel loop share at once."""
    step, token, own = ctx._step, ctx._token, ctx.variables
    deciding = tuple(each for each in ctx._conditions if each.node != ctx.element)
    changes = [updates.take_tested(step, token, deciding, own._changed, own._read)]
    # A copy of all variables does not tell which are tested, and to share them all would leave a run nothing private.
    read = own._read if own._read_by_name is None else own._read_by_name
    tests = (each for each in ctx._conditions if each.node == ctx.element)
    return changes + [partial(updates.note_tested, step, token, each, read) for each in tests]


def total_updates(function: Callable[[Context], object], ctx: Context) -> list[Callable[[], None]]:
    """After `changes_of`. A change to a variable that the handler had read is also done on a parallel loop's totals."""
    step, own = ctx._step, ctx.variables
    updated = {name: data for name, data in own._changed.items() if name in own._read}

    def redo(values: Slots) -> Encoded:
        again = copy(ctx)
        again.variables = Variables(step, [values, *own._chain])
        again.locals, again.asked = Variables(step, ctx.locals._chain), Asked()
        attempt(function, again)
        again.variables.prepare()
        return again.variables._changed

    return [updates.prepare(step, ctx._token, updated, redo)] if updated else []


def lookups_of(ctx: Context) -> Lookups:
    """For the scheduler's handlers, which read stored schedules and follow runs that have re-invoked themselves."""
    return ctx._step.lookups


class StateProxy:
    """Calls a service when a token enters a node, and handles the outcome before the token leaves.

    Each hook runs on a new object, perhaps in another program: keep what you need in `ctx.variables`.
    """

    def on_perform_call(self, ctx: Context) -> None:
        """Call `ctx.call(service, variables)`."""
        raise NotImplementedError(f"{type(self).__name__} must define on_perform_call")

    def on_handle_results(self, ctx: Context, result: Any) -> str | None:
        """Return a transition, or None for the default."""
        return None

    def on_handle_exception(self, ctx: Context, error: Failure) -> str | None:
        """Runs on a fault, or when the tries are used up. If you do not override it, an incident opens."""
        raise Misuse(f"{type(self).__name__} does not handle {error}")


Handler = Callable[[Context], object] | type[StateProxy]


def as_proxy(handler: object) -> type[StateProxy] | None:
    return handler if isinstance(handler, type) and issubclass(handler, StateProxy) else None


def require(step: Step, name: str) -> Callable[..., object]:
    handler = step.handlers.get(name)
    if handler is None:
        raise MissingHandler(name)
    return handler


def attempt(function: Callable[..., object], ctx: Context) -> object:
    try:
        return function(ctx)
    except (StepAborted, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ActionFailed(error) from error
