"""Hands a caller's inputs to the group commit, or to the caller's own transaction. Instances are started here."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from wakeful.core.accept import Outcome
from wakeful.errors import NoReceiver, OutcomeUnknown
from wakeful.runtime import early_answers
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step import caller_transaction, inputs
from wakeful.runtime.worker.supervisor import Host
from wakeful.store.base.records import fitted
from wakeful.values import Encoded, as_key


def scoped_key(operation: str, target: str, idempotency_key: object) -> str | None:
    """An idempotency key as it is stored. It holds for one operation on one process, instance, message or task."""
    key = as_key(idempotency_key, "idempotency_key")
    return key and fitted(f"{operation}\n{target}\n{key}")


class Submitter:
    def __init__(self, environment: Environment, host: Host) -> None:
        self._environment, self._host = environment, host

    def submit(self, command: inputs.Command, connection: object = None, key: str | None = None) -> Any:
        command.receipt = key
        self.submit_all((command,), connection)
        return command.outcome()

    def submit_all(self, batch: Sequence[inputs.Command], connection: object = None) -> None:
        if connection is None:
            self._host.stepper.execute(batch)
        else:
            self._host.stepper.refuse_inside_step()
            caller_transaction.execute(self._environment, batch, connection)

    def answer(self, answer: inputs.Answer, connection: object = None) -> Outcome:
        kept = early_answers.keep_if_early(self._environment, self._host.stepper, answer, connection)
        return kept or Outcome(self.submit(answer, connection))

    def start(
        self,
        process: str,
        version: int | None,
        values: Encoded,
        key: str | None,
        idempotency_key: object,
        connection: object = None,
        hold: bool = False,
    ) -> str:
        """With no version it is the latest. With `hold` the instance waits in its start node."""
        (identity,) = self._environment.new_identities(1)
        start = inputs.Start(identity, process, key, values, hold, version)
        return str(self.submit(start, connection, scoped_key("start", process, idempotency_key)))

    def start_many(
        self,
        process: str,
        version: int | None,
        items: Sequence[Encoded],
        keys: Sequence[str | None],
        idempotency_key: object,
        connection: object,
    ) -> list[str]:
        prefix, size = scoped_key("start_many", process, idempotency_key), self._environment.settings.batch
        ids: list[str] = []
        with self._host.stepper.in_bulk() if connection is None and len(items) > size else nullcontext():
            for first in range(0, len(items), size):
                starts = []
                for n, identity in enumerate(self._environment.new_identities(min(size, len(items) - first)), first):
                    starts.append(inputs.Start(identity, process, keys[n], items[n], False, version))
                    starts[-1].receipt = prefix and f"{prefix}\n{n}"
                self.submit_all(starts, connection)
                ids += [start.result for start in starts if not start.error]
                if error := next((start.error for start in starts if start.error), None):
                    raise OutcomeUnknown(f"only {len(ids)} of {len(items)} were started: {error}") if ids else error
        return ids

    def start_where_met(self, values: Encoded, key: str | None, idempotency_key: object) -> list[str]:
        """One instance at each conditional start event whose condition these values meet."""
        events = self._environment.store.starts("condition", "")
        identities = self._environment.new_identities(len(events))
        starts = [inputs.StartIfMet(*pair, key, values) for pair in zip(identities, events, strict=True)]
        for each in starts:
            each.receipt = scoped_key("evaluate", f"{each.start.process}\n{each.start.element}", idempotency_key)
        self.submit_all(starts)
        ids = [start.result for start in starts if not start.error]
        for each in starts:
            if each.error and not isinstance(each.error, NoReceiver):
                raise OutcomeUnknown(f"only {', '.join(ids)} were started: {each.error}") if ids else each.error
        return ids
