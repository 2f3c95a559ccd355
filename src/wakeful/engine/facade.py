"""Engine: checks arguments, and hands each operation to the part that does it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from wakeful.bus.router import Router
from wakeful.clock import Clock, SystemClock
from wakeful.core.effects import BROADCASTS, STEP_QUEUE, Message, service_queue
from wakeful.core.inputs import Outcome, unknown_task
from wakeful.core.state import Status, wait_id
from wakeful.engine import deployment, queries
from wakeful.errors import Fault, InvalidArgument, NoReceiver, OutcomeUnknown, UnknownToken
from wakeful.failure import Failure
from wakeful.formats import Source
from wakeful.formats.builder import Process
from wakeful.recovery.report import ResumeReport
from wakeful.recovery.resume import OnProgress, ResumeJob
from wakeful.recovery.selection import select
from wakeful.runtime import arguments, commands, inbox, joining, post
from wakeful.runtime.arguments import Span, as_key, seconds
from wakeful.runtime.environment import Environment
from wakeful.runtime.host import Host
from wakeful.runtime.registry import Registry, Service
from wakeful.runtime.views import Definition, HistoryEvent, Instance
from wakeful.settings import Settings, load_settings
from wakeful.store import store_for
from wakeful.store.connections import callers_loop
from wakeful.store.records import TaskSelection
from wakeful.values import check_name, encode_payload, encode_variables

if TYPE_CHECKING:
    from wakeful.engine.aio import AsyncEngine

MOST_STARTS = 1_000_000


class Engine(Registry):
    """Thread-safe, and a context manager. Constructing one touches no database.

    A method that changes something returns once that is on disk, or with `connection=` once it is in the caller's
    own transaction. Further keyword arguments are `Settings`.
    """

    def __init__(
        self, url: str | None = None, clock: Clock | None = None, lease: Span | None = None, **settings: Any
    ) -> None:
        super().__init__()
        self.settings: Settings = load_settings(**{"db": url, "lease": lease} | settings)
        if clock is not None and not callable(getattr(clock, "now", None)):
            raise InvalidArgument(f"a clock must have a method now(), and {clock!r:.80} has none")
        self.clock: Clock = clock or SystemClock()
        self._environment = Environment(self.settings, store_for(self.settings), self, self.clock)
        self._host = Host(self._environment)
        self._router = Router(self._environment, self._host, self.deploy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any worker in good order, and let go of the database."""
        try:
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

    def deploy(self, source: Source | Process, *more: Source | Process, force: bool = False) -> list[Definition]:
        """Store a file, folder, bytes, .par or Process: all of it, or with a ModelError nothing.

        Content equal to any stored version adds none and leaves the latest as it is, unless forced.
        """
        return deployment.deploy(self._environment, (source, *more), force)

    def start(
        self,
        process: str | Process,
        variables: object = None,
        *,
        key: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> str:
        """Start the latest version, and give the instance's id. `key` is the business key."""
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
        name = self._deployed(process)
        receipt = _receipt("start_many", name, idempotency_key)
        ids: list[str] = []
        for first in range(0, len(items), self.settings.batch):
            chunk = items[first : first + self.settings.batch]
            starts = []
            for n, identity in enumerate(self._environment.new_identities(len(chunk)), first):
                starts.append(commands.Start(identity, name, texts[n], items[n], hold=False))
                starts[-1].receipt = receipt and f"{receipt}\n{n}"
            self._execute_all(starts, connection)
            ids += [start.result for start in starts if not start.error]
            if error := next((start.error for start in starts if start.error), None):
                raise (OutcomeUnknown(f"only {len(ids)} of {len(items)} were started: {error}") if ids else error)
        return ids

    def signal(
        self,
        id: str,
        at: str | None = None,
        *,
        wait: str | None = None,
        transition: str | None = None,
        variables: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """End the oldest wait at that element, or the wait with that id. Neither is needed if there is one place."""
        id = arguments.instance_id(id)
        at, wait, transition = map(arguments.optional_text, (at, wait, transition), ("at", "wait", "transition"))
        self._execute(
            commands.Signal(id, at, wait, transition, encode_variables(variables)),
            connection,
            _receipt("signal", id, idempotency_key),
        )

    def reply(
        self, token: str, variables: object = None, *, transition: str | None = None, connection: object = None
    ) -> Outcome:
        """Answer a call. A late or repeated answer changes nothing, and the outcome says so."""
        payload, transition = encode_payload(variables, "variables"), arguments.optional_text(transition, "transition")
        return Outcome(self._execute(commands.Reply(token, payload, transition), connection))

    def fault(
        self, token: str, code: str, message: str = "", variables: object = None, *, connection: object = None
    ) -> Outcome:
        """Answer a call with a business error."""
        failure = Failure.of(Fault(check_name(as_key(code, "a fault's code"), "a fault's code"), message or ""))
        return Outcome(self._execute(commands.ReportFault(token, failure, encode_variables(variables)), connection))

    def reply_token(self, service: str, ref: object) -> str:
        """The token of the newest call of that service to have returned `call.later(ref=ref)`."""
        token = self._environment.store.reference(check_name(service, "a service's name"), as_key(ref, "ref") or "")
        if token is None:
            raise UnknownToken(f"no call to {service!r} has the reference {ref!r}")
        return token

    def publish(
        self,
        name: str,
        *,
        key: object = None,
        variables: object = None,
        ttl: Span = timedelta(days=1),
        idempotency_key: object = None,
        connection: object = None,
    ) -> inbox.Receipt:
        """Send a message to the one wait with its name and key, else start a process with it, else buffer it.

        It is buffered for `ttl`. With a `ttl` of 0 it is delivered now, or refused.
        """
        name, mailbox = check_name(name, "a message's name"), as_key(key, "key") or ""
        now, lasts = self._environment.now(), timedelta(seconds=seconds(ttl, "ttl"))
        send = post.Send(Message(mailbox, name, encode_variables(variables), now, now + lasts if lasts else None))
        receiver = self._execute(send, connection, _receipt("publish", f"{name}\n{mailbox}", idempotency_key))
        return inbox.Receipt(receiver or None, send.is_repeat)

    def broadcast(
        self, name: str, variables: object = None, *, idempotency_key: object = None, connection: object = None
    ) -> None:
        """Send a BPMN signal to all that listen for it now, and start the processes that begin with it."""
        name = check_name(name, "a signal's name")
        send = post.Send(Message(BROADCASTS, name, encode_variables(variables), self._environment.now()))
        self._execute(send, connection, _receipt("broadcast", name, idempotency_key))

    def evaluate(self, variables: object, *, key: object = None) -> list[str]:
        """Start an instance at each conditional start event that these variables meet, and give their ids."""
        values, text = encode_variables(variables), as_key(key, "key")
        events = self._environment.store.starts("condition", "")
        identities = self._environment.new_identities(len(events))
        starts = [commands.StartIfMet(*pair, text, values) for pair in zip(identities, events, strict=True)]
        self._execute_all(starts, None)
        ids = [start.result for start in starts if not start.error]
        if error := next(
            (each.error for each in starts if each.error and not isinstance(each.error, NoReceiver)), None
        ):
            raise (OutcomeUnknown(f"only {', '.join(ids)} were started: {error}") if ids else error)
        return ids

    def set_variables(
        self, id: str, variables: object, *, idempotency_key: object = None, connection: object = None
    ) -> None:
        """Set process variables. Conditional events see the change."""
        id = arguments.instance_id(id)
        command = commands.SetVariables(id, encode_variables(variables))
        self._execute(command, connection, _receipt("set_variables", id, idempotency_key))

    def claim(self, task: str, user: str, *, connection: object = None) -> None:
        """Assign an open task to that user, unless another has it."""
        self._execute(commands.AssignTask(*arguments.task_id(task), check_name(user, "user"), True), connection)

    def assign(self, task: str, user: str | None, *, connection: object = None) -> None:
        """Give an open task to that user, whoever has it, or with None back to its candidates."""
        self._execute(commands.AssignTask(*arguments.task_id(task), as_key(user, "user"), False), connection)

    def complete(
        self,
        task: str,
        variables: object = None,
        *,
        transition: str | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """Complete an open task. The variables must fit its form fields, if it has any."""
        (id, number), transition = arguments.task_id(task), arguments.optional_text(transition, "transition")
        command = commands.CompleteTask(id, number, transition, encode_variables(variables))
        self._execute(command, connection, _receipt("complete", wait_id(id, number), idempotency_key))

    def cancel(self, id: str, *, idempotency_key: object = None, connection: object = None) -> None:
        """End the instance, its waits and the instances that it called. Its one-way calls are still delivered."""
        id = arguments.instance_id(id)
        self._execute(commands.Cancel(id), connection, _receipt("cancel", id, idempotency_key))

    def resume(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        simulate: bool = True,
        job: str | None = None,
        timeout: Span = timedelta(minutes=10),
        on_progress: OnProgress | None = None,
    ) -> ResumeReport:
        """Continue instances that have incidents, in place and with fresh tries. By default, only say what it would do.

        With no ids it takes all; `job` takes those of an earlier preview. `on_progress` gets (done, selected).
        """
        limit = seconds(timeout, "timeout")
        if not isinstance(simulate, bool):
            raise InvalidArgument(f"simulate must be True or False, not {simulate!r:.80}")
        self._host.stepper.refuse_inside_step()
        resume = ResumeJob(
            self._environment, self._host, select(self._environment.store, ids, job), simulate, on_progress
        )
        if simulate:
            resume.simulate()
        else:
            resume.run(limit, callers_loop.get())
        return resume.report

    def run_until_idle(self) -> None:
        """Do all that is due and that this program has the code for. It never waits for a timer or a backoff."""
        with self._host.worker(callers_loop.get()) as worker:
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
        if (instance := self.instance(id)).status is not Status.ACTIVE:
            return instance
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

    def messages(self, name: str | None = None, key: object = None) -> Iterator[inbox.Message]:
        """Those that are not delivered, oldest first, read a page at a time."""
        return queries.messages(self._environment, as_key(name, "name"), as_key(key, "key"))

    def tasks(
        self,
        *,
        assignee: str | None = None,
        user: str | None = None,
        group: str | None = None,
        process: str | None = None,
        instance: str | None = None,
        element: str | None = None,
    ) -> Iterator[inbox.Task]:
        """Open tasks, read a page at a time. `user` takes those that the user has, and those free to claim."""
        names = {"assignee": assignee, "user": user, "group": group, "process": process, "element": element}
        selection = TaskSelection(
            None if instance is None else arguments.instance_id(instance),
            None,
            **{what: as_key(name, what) for what, name in names.items()},
        )
        return queries.tasks(self._environment, selection)

    def task(self, id: str) -> inbox.Task:
        for task in queries.tasks(self._environment, TaskSelection(*arguments.task_id(id))):
            return task
        raise unknown_task(id)

    def next_due(self) -> datetime | None:
        """When the next timer, or the next retry of one of this program's services, falls due."""
        queues = [STEP_QUEUE, *map(service_queue, self.served())]
        return self._environment.store.next_due(queues, self._environment.now())

    def _deployed(self, process: str | Process) -> str:
        name = check_name(process.name if isinstance(process, Process) else process, "a process's name")
        self._environment.definitions.latest(name)
        return name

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
        name = self._deployed(process)
        (identity,) = self._environment.new_identities(1)
        start = commands.Start(identity, name, text, values, hold)
        return str(self._execute(start, connection, _receipt("start", name, idempotency_key)))

    def _execute(self, command: commands.Command, connection: object, receipt: str | None = None) -> Any:
        command.receipt = receipt
        self._execute_all((command,), connection)
        return command.outcome()

    def _execute_all(self, batch: Sequence[commands.Command], connection: object) -> None:
        if connection is None:
            self._host.stepper.execute(batch)
        else:
            self._host.stepper.refuse_inside_step()
            joining.execute(self._environment, batch, connection)


def _receipt(operation: str, target: str, idempotency_key: object) -> str | None:
    key = as_key(idempotency_key, "idempotency_key")
    return key and f"{operation}\n{target}\n{key}"


def _bounded(items: Iterable[object], what: str) -> list[object]:
    if isinstance(items, str | bytes | dict) or not isinstance(items, Iterable):
        raise InvalidArgument(f"{what} must be a list, with one item for each instance")
    taken = list(islice(items, MOST_STARTS + 1))
    if len(taken) > MOST_STARTS:
        raise InvalidArgument(f"one call starts at most {MOST_STARTS:,} instances")
    return taken
