"""What a handler sees. All that it does is held back, and takes effect only if it returns."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from copy import deepcopy
from datetime import datetime
from typing import Any

from wakeful.core import variables
from wakeful.core.state import Slots, Token
from wakeful.core.step import Step
from wakeful.errors import Misuse
from wakeful.failure import Failure
from wakeful.values import Encoded, check_name, decode_value, encode_value, encode_variables


class Variables(MutableMapping[str, Any]):
    """Variables as a dict. Changes made inside a value count too."""

    def __init__(self, step: Step, chain: list[Slots]) -> None:
        self._step = step
        self._chain = chain
        self._values: dict[str, Any] = {}
        self._as_read: Encoded = {}
        self._deleted: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            data = None if name in self._deleted else variables.read(self._step, self._chain, name)
            if data is None:
                raise KeyError(name)
            self._as_read[name], self._values[name] = data, decode_value(data)
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[check_name(name, "a variable's name")] = value
        self._deleted.discard(name)

    def __delitem__(self, name: str) -> None:
        self[name]
        del self._values[name]
        self._deleted.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return repr(dict(self))

    def _names(self) -> list[str]:
        return [name for name in variables.visible(self._chain) | self._values if name not in self._deleted]

    def prepare(self) -> Callable[[], None]:
        """Encode the changes, which may fail, and give a function that applies them, which cannot."""
        encoded = {name: encode_value(value, f"variables.{name}") for name, value in self._values.items()}
        changed = {name: data for name, data in encoded.items() if data != self._as_read.get(name)}

        def apply() -> None:
            for name in self._deleted:
                next((scope for scope in self._chain if name in scope), {}).pop(name, None)
            variables.write(self._step, self._chain, changed)

        return apply


class Context:
    """The one argument of a handler."""

    def __init__(
        self, step: Step, token: Token, element: str | None, event: str, config: dict[str, Any], error: Failure | None
    ) -> None:
        self.variables = Variables(step, variables.scopes(step, token))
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

    def _request(self, service: str, variables: Mapping[str, Any] | None) -> tuple[str, Encoded]:
        body = self.variables if variables is None else variables
        return check_name(service, "a service's name"), encode_variables(body)


class Asked:
    """What a handler wants besides changes to variables. For the interpreter, not for handlers."""

    def __init__(self) -> None:
        self.call: tuple[str, Encoded] | None = None
        self.notifications: list[tuple[str, Encoded]] = []
        self.leaves = False
        self.transition: str | None = None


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


def as_proxy(handler: Handler | None) -> type[StateProxy] | None:
    return handler if isinstance(handler, type) and issubclass(handler, StateProxy) else None
