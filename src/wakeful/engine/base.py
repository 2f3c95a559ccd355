"""What the parts of the Engine share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wakeful.bus.router import Router
from wakeful.clock import Clock, SystemClock
from wakeful.engine.builder_versions import BuilderVersions
from wakeful.engine.deployment import Deployer
from wakeful.errors import InvalidArgument
from wakeful.formats import Source
from wakeful.formats.builder import Process
from wakeful.runtime.base.arguments import Span, flag
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.registry import Registry
from wakeful.runtime.step import caller_transaction, inputs
from wakeful.runtime.worker.supervisor import Host
from wakeful.settings import Settings, load_settings
from wakeful.store import store_for
from wakeful.store.base.records import fitted
from wakeful.text import shown
from wakeful.values import as_key
from wakeful.views.instances import Definition


class EngineBase(Registry):
    publish: Callable[..., object]

    def __init__(
        self, url: str | None = None, clock: Clock | None = None, lease: Span | None = None, **settings: Any
    ) -> None:
        super().__init__()
        self.settings: Settings = load_settings(**{"db": url, "lease": lease} | settings)
        if clock is not None and not callable(getattr(clock, "now", None)):
            raise InvalidArgument(f"a clock must have a method now(), and {shown(clock)} has none")
        self.clock: Clock = clock or SystemClock()
        self._environment = Environment(self.settings, store_for(self.settings), self, self.clock)
        self._host = Host(self._environment)
        self._router = Router(self._environment, self._host, partial(self.deploy, make_latest=True), self.publish)
        self._builder_versions = BuilderVersions(self._environment)
        self._deployer = Deployer(self._environment, self._after_deploying)
        self._host.chores.add(self._deployer.chore)
        self._wire()

    def _wire(self) -> None:
        """Each part adds its chores and queues here, and calls the next part's."""

    def deploy(
        self, source: Source | Process, *more: Source | Process, force: bool = False, make_latest: bool = False
    ) -> list[Definition]:
        """Store a file, folder, bytes, .par or Process: all of it, or with a ModelError nothing.

        The content becomes the latest version, and adds none if it is that already, unless forced. Older content
        waits for any other live worker that has deployed a newer version to stop, unless `make_latest` is set.
        """
        sources = (source, *more)
        definitions = self._deployer.deploy(sources, flag(force, "force"), flag(make_latest, "make_latest"))
        built = {each.name: each for each in sources if isinstance(each, Process)}
        for definition in definitions:
            if definition.name in built:
                self._builder_versions.note(built[definition.name], definition.version)
        return definitions

    def _after_deploying(self, process: str) -> None:
        """For the part that keeps something in step with the latest version."""

    def _execute(self, command: inputs.Command, connection: object, receipt: str | None = None) -> Any:
        command.receipt = receipt
        self._execute_all((command,), connection)
        return command.outcome()

    def _execute_all(self, batch: Sequence[inputs.Command], connection: object) -> None:
        if connection is None:
            self._host.stepper.execute(batch)
        else:
            self._host.stepper.refuse_inside_step()
            caller_transaction.execute(self._environment, batch, connection)


def receipt_for(operation: str, target: str, idempotency_key: object) -> str | None:
    key = as_key(idempotency_key, "idempotency_key")
    return key and fitted(f"{operation}\n{target}\n{key}")


def environment_of(engine: EngineBase) -> Environment:
    """For the parts of Wakeful outside the Engine's own classes. It is no public name."""
    return engine._environment


def host_of(engine: EngineBase) -> Host:
    return engine._host
