"""Messages that find their receivers by instance, business key or variables. None is buffered."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from wakeful.camunda.inputs import Deliver, StartByMessage
from wakeful.camunda.typed_variables import TypedVariables
from wakeful.camunda.variable_reader import VariableFilters, VariableReader
from wakeful.errors import (
    AmbiguousMessage,
    InvalidArgument,
    NoReceiver,
    NotWaiting,
    OutcomeUnknown,
    StoreError,
    UnreadableState,
)
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step.submission import Submission
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.base.records import WorkKey
from wakeful.store.store import Store

MAX_EXAMINED = 100_000
MAX_RECEIVERS = 10_000
MAX_RACES = 20


@dataclass(frozen=True, slots=True)
class Correlation:
    name: str
    instance_id: str | None
    business_key: str | None
    tests: VariableFilters
    local_tests: VariableFilters
    to_all: bool
    typed: TypedVariables
    local: TypedVariables
    user: str


class Receiver(NamedTuple):
    instance_id: str
    token: int | None
    """None if the message has started it."""


def correlate(environment: Environment, supervisor: Supervisor, message: Correlation) -> list[Receiver]:
    """To the one wait that matches, else to a start event. `to_all` is one commit for each few hundred instances."""
    for _ in range(MAX_RACES):
        submissions = _submissions(environment, message)
        supervisor.group_commit.execute(submissions)
        receivers = [Receiver(each.instance_id, each.result) for each in submissions if not each.error]
        # A wait may have ended since it was found, and a singleton that is running is no receiver.
        # Nor is a damaged instance, which the watchdog reports.
        harmless = (NotWaiting, NoReceiver, UnreadableState) if message.to_all else (NotWaiting,)
        if error := next(
            (each.error for each in submissions if each.error and not isinstance(each.error, harmless)), None
        ):
            raise OutcomeUnknown(f"only {len(receivers)} of {len(submissions)} got it: {error}") if receivers else error
        if receivers or message.to_all:
            return receivers
    raise StoreError(f"the waits for the message {message.name!r} kept changing; nothing was stored")


def _submissions(environment: Environment, message: Correlation) -> list[Submission]:
    name, store = message.name, environment.store
    waits = list(islice(_matches(store, message), MAX_RECEIVERS + 1 if message.to_all else 2))
    if len(waits) > MAX_RECEIVERS:
        raise InvalidArgument(f"the message {name!r} can reach at most {MAX_RECEIVERS:,} waits at once")
    if len(waits) > 1 and not message.to_all:
        where = " and ".join(sorted({id for id, _ in waits}))
        raise AmbiguousMessage(f"the message {name!r} matches several waits, such as in {where}")
    typed, local, user = message.typed, message.local, message.user
    submissions = [Submission(Deliver(number, name, user, typed=typed, local=local), id) for id, number in waits]
    if message.instance_id is None and (message.to_all or not waits):
        for start in store.definitions.starts("message", name):
            ((id, secret),) = environment.new_identities(1)
            input = StartByMessage(start, name, message.business_key, secret, user, typed=typed, local=local)
            submissions.append(Submission(input, id))
    if not (submissions or message.to_all):
        raise NoReceiver(f"no wait and no start event matches the message {name!r}")
    return submissions


def _matches(store: Store, message: Correlation) -> Iterator[WorkKey]:
    instance_id, key = message.instance_id, message.business_key
    if instance_id is not None and key is not None:
        identity = store.instances.identities([instance_id]).get(instance_id)
        if identity is None or identity.key != key:
            return
    examined = 0
    for page in store.subscriptions.walk(message.name, instance_id, key):
        examined += len(page)
        if examined > MAX_EXAMINED:
            raise InvalidArgument(
                f"over {MAX_EXAMINED:,} waits listen for {message.name!r}; name a business key or an instance"
            )
        if not (message.tests or message.local_tests):
            yield from page
            continue
        readers = {head.id: VariableReader(store, head) for head in store.instances.heads({id for id, _ in page})}
        for id, number in page:
            if id in readers and readers[id].passes(message.tests) and readers[id].passes(message.local_tests, number):
                yield id, number
