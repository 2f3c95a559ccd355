"""Engine: checks arguments, and hands each operation to the part that does it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Self

from wakeful.core.accept import Outcome
from wakeful.core.data.state import Status
from wakeful.engine import deployment, queries
from wakeful.engine.base import receipt_for
from wakeful.engine.counting import Counting
from wakeful.engine.holding import Holding
from wakeful.engine.purging import Purging
from wakeful.engine.repairing import Repairing
from wakeful.engine.scheduling import Scheduling
from wakeful.engine.user_tasks import UserTasks
from wakeful.engine.watching import Watching
from wakeful.errors import Fault, InvalidArgument, NoReceiver, OutcomeUnknown
from wakeful.failure import Failure
from wakeful.formats.builder import Process
from wakeful.runtime import early_answers
from wakeful.runtime.base import arguments
from wakeful.runtime.base.arguments import Span
from wakeful.runtime.base.registry import Registry, Service
from wakeful.runtime.step import inputs
from wakeful.store.base.caller_connections import callers_loop
from wakeful.values import as_key, check_name, encode_payload, encode_variables
from wakeful.views.instances import HistoryEvent, Instance

if TYPE_CHECKING:
    from wakeful.engine.aio import AsyncEngine

MOST_STARTS = 1_000_000


class Engine(Scheduling, Purging, UserTasks, Holding, Watching, Repairing, Counting):
    """Thread-safe, and a context manager. Constructing one touches no database.

    A method that changes something returns once that is on disk, or with `connection=` once it is in the caller's
    own transaction. Further keyword arguments are `Settings`.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any worker in good order, and let go of the database."""
        try:
            self._liveness.stop()
            self._host.close()
        finally:
            self._router.close()

    def served(self) -> dict[str, Service]:
        return self._router.services(self.services)

    def schema_version(self) -> int:
        """Opens the database, and so creates or migrates it if the settings allow."""
        return self._environment.store.schema_version()

    @cached_property
    def aio(self) -> "AsyncEngine":
        """The same operations, to be awaited."""
        from wakeful.engine.aio import AsyncEngine

        return AsyncEngine(self)

    def include(self, other: Registry | Process) -> None:
        """Take over a registry's bindings, or bind a builder's callables without deploying it."""
        if isinstance(other, Process):
            deployment.bind(self, other)
        else:
            super().include(other)

    def start(
        self,
        process: str | Process,
        variables: object = None,
        *,
        key: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> str:
        """Start a name's latest version or an object's own, and give the instance's id. `key` is the business key."""
        return self._start(process, variables, key, idempotency_key, connection, hold=False)

    def create(
        self,
        process: str | Process,
        variables: object = None,
        *,
        key: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> str:
        """Like `start`, but the instance waits in its start node for a signal."""
        return self._start(process, variables, key, idempotency_key, connection, hold=True)

    def start_many(
        self,
        process: str | Process,
        variables_list: Iterable[object],
        *,
        keys: Iterable[object] | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> list[str]:
        """Start one instance for each item, hundreds to a commit. All items are checked before any is stored."""
        items = [
            encode_variables(item, f"variables_list[{n}]")
            for n, item in enumerate(_bounded(variables_list, "variables_list"))
        ]
        texts = [None] * len(items) if keys is None else [as_key(key, "a key") for key in _bounded(keys, "keys")]
        if len(texts) != len(items):
            raise InvalidArgument(f"there are {len(texts)} keys for {len(items)} instances")
        name, version = self._deployed(process)
        receipt = receipt_for("start_many", name, idempotency_key)
        ids: list[str] = []
        is_bulk = connection is None and len(items) > self.settings.batch
        with self._host.stepper.in_bulk() if is_bulk else nullcontext():
            for first in range(0, len(items), self.settings.batch):
                chunk = items[first : first + self.settings.batch]
                starts = []
                for n, identity in enumerate(self._environment.new_identities(len(chunk)), first):
                    starts.append(inputs.Start(identity, name, texts[n], items[n], False, version))
                    starts[-1].receipt = receipt and f"{receipt}\n{n}"
                self._execute_all(starts, connection)
                ids += [start.result for start in starts if not start.error]
                if error := next((start.error for start in starts if start.error), None):
                    raise OutcomeUnknown(f"only {len(ids)} of {len(items)} were started: {error}") if ids else error
        return ids

    def signal(
        self,
        id: str,
        at: str | None = None,
        *,
        wait: str | None = None,
        transition: str | None = None,
        variables: object = None,
        user: str | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """End the oldest wait at that element, or the wait with that id. Neither is needed if there is one place."""
        id = arguments.instance_id(id)
        at, wait, transition = map(arguments.optional_text, (at, wait, transition), ("at", "wait", "transition"))
        self._execute(
            inputs.Signal(id, at, wait, transition, encode_variables(variables), self._environment.user(user)),
            connection,
            receipt_for("signal", id, idempotency_key),
        )

    def reply(
        self, token: str, variables: object = None, *, transition: str | None = None, connection: object = None
    ) -> Outcome:
        """Answer a call. A late or repeated answer changes nothing, and the outcome says so."""
        payload, transition = encode_payload(variables, "variables"), arguments.optional_text(transition, "transition")
        return self._answer(inputs.Reply(token, payload, transition), connection)

    def fault(
        self, token: str, code: str, message: str = "", variables: object = None, *, connection: object = None
    ) -> Outcome:
        """Answer a call with a business error."""
        text = str(message) if isinstance(message, Exception) else arguments.optional_text(message, "message")
        failure = Failure.of(Fault(check_name(as_key(code, "a fault's code"), "a fault's code"), text or ""))
        return self._answer(inputs.ReportFault(token, failure, encode_variables(variables)), connection)

    def reply_token(self, service: str, ref: object) -> str:
        """The token of the newest call of that service to have returned `call.later(ref=ref)`.

        While a call may yet do so, it is a token whose answer is kept until then.
        """
        service, text = check_name(service, "a service's name"), as_key(ref, "ref") or ""
        return early_answers.reply_token(self._environment, service, text)

    def evaluate(self, variables: object, *, key: object = None, idempotency_key: object = None) -> list[str]:
        """Start an instance at each conditional start event that these variables meet, and give their ids."""
        values, text = encode_variables(variables), as_key(key, "key")
        events = self._environment.store.starts("condition", "")
        identities = self._environment.new_identities(len(events))
        starts = [inputs.StartIfMet(*pair, text, values) for pair in zip(identities, events, strict=True)]
        for each in starts:
            each.receipt = receipt_for("evaluate", f"{each.start.process}\n{each.start.element}", idempotency_key)
        self._execute_all(starts, None)
        ids = [start.result for start in starts if not start.error]
        if error := next(
            (each.error for each in starts if each.error and not isinstance(each.error, NoReceiver)), None
        ):
            raise (OutcomeUnknown(f"only {', '.join(ids)} were started: {error}") if ids else error)
        return ids

    def cancel(
        self, id: str, *, user: str | None = None, idempotency_key: object = None, connection: object = None
    ) -> None:
        """End the instance, its waits and the instances that it called. Its one-way calls are still delivered."""
        id = arguments.instance_id(id)
        command = inputs.Cancel(id, self._environment.user(user))
        self._execute(command, connection, receipt_for("cancel", id, idempotency_key))

    def run_until_idle(self) -> None:
        """Do all that is due and that this program has the code for. It never waits for a timer or a backoff."""
        with self._host.worker(callers_loop.get()) as worker:
            self._environment.store.workers.note_handlers(self.handlers)
            worker.drain()
            if self._host.chores.run_due():
                worker.drain()

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Work in the background. On the way out, the worker finishes or hands back what it holds."""
        with self._host.background(callers_loop.get()):
            yield self

    def run(self) -> None:
        """Work until `stop`, `close`, SIGINT or SIGTERM."""
        self._host.run()

    def stop(self) -> None:
        """Make `run` return, once its worker has finished or handed back what it holds."""
        self._host.stop()

    def wait(self, id: str, timeout: Span | None = None) -> Instance:
        """The instance, once it is completed, cancelled or suspended. It runs nothing itself: a worker must."""
        stepper = self._host.stepper
        stepper.refuse_inside_step()
        id = arguments.instance_id(id)
        pauses = queries.pauses(self._environment, id, timeout, shortest=self.settings.poll.total_seconds())
        with stepper.watching(id) as changed:
            while (instance := self.instance(id)).status is Status.ACTIVE:
                changed.wait(next(pauses))
                changed.clear()
        return instance

    def instance(self, id: str) -> Instance:
        return queries.instance(self._environment, id)

    def instances(
        self, process: str | None = None, status: str | None = None, key: object = None
    ) -> Iterator[Instance]:
        """Oldest first, read a page at a time."""
        return queries.instances(self._environment, queries.selection(process, status, key))

    def count(self, process: str | None = None, status: str | None = None, key: object = None) -> int:
        return self._environment.store.count(queries.selection(process, status, key))

    def history(self, id: str) -> list[HistoryEvent]:
        return queries.history(self._environment, id)

    def _answer(self, answer: inputs.Answer, connection: object) -> Outcome:
        kept = early_answers.keep_if_early(self._environment, self._host.stepper, answer, connection)
        return kept or Outcome(self._execute(answer, connection))

    def _deployed(self, process: str | Process) -> tuple[str, int | None]:
        """Its name, and its version unless that is to be the latest."""
        if isinstance(process, Process):
            return process.name, self._builder_versions.version_of(process)
        self._environment.definitions.latest(check_name(process, "a process's name"))
        return process, None

    def _start(
        self,
        process: str | Process,
        variables: object,
        key: object,
        idempotency_key: object,
        connection: object,
        hold: bool,
    ) -> str:
        values, text = encode_variables(variables), as_key(key, "key")
        name, version = self._deployed(process)
        (identity,) = self._environment.new_identities(1)
        start = inputs.Start(identity, name, text, values, hold, version)
        return str(self._execute(start, connection, receipt_for("start", name, idempotency_key)))


def _bounded(items: Iterable[object], what: str) -> list[object]:
    if isinstance(items, str | bytes | dict) or not isinstance(items, Iterable):
        raise InvalidArgument(f"{what} must be a list, with one item for each instance")
    taken = list(islice(items, MOST_STARTS + 1))
    if len(taken) > MOST_STARTS:
        raise InvalidArgument(f"one call starts at most {MOST_STARTS:,} instances")
    return taken
