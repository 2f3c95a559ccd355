"""The Engine's repairs. The history records each with its `user`, which by default is the setting, else the login."""

import re
from collections.abc import Callable, Iterable, Mapping

from wakeful.core.repair.locate import Place
from wakeful.engine.base import EngineBase, receipt_for
from wakeful.errors import InvalidArgument
from wakeful.formats.builder import Process
from wakeful.recovery.migrate_many import Migration, MigrationReport, Wish
from wakeful.recovery.resume.pasting import parse_ids
from wakeful.runtime.base import arguments
from wakeful.runtime.step import repairs
from wakeful.text import shown
from wakeful.values import check_name, encode_variables


class Repairing(EngineBase):
    def set_variables(
        self,
        id: str,
        variables: object,
        *,
        at: str | None = None,
        wait: str | None = None,
        user: str | None = None,
        expected: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """Set process variables, or with `at` or `wait` those that the token there sees.

        Conditional events see the change. A parked call sends the new values when it is resumed.
        If a variable in `expected` has another value by now, it raises Conflict. None stands for one that is not set.
        """
        id = arguments.instance_id(id)
        values, seen = encode_variables(variables), encode_variables(expected, "expected")
        order = repairs.Set(_place(id, at, wait), values, self._environment.user(user), seen)
        self._execute(repairs.Repair(id, order), connection, receipt_for("set_variables", id, idempotency_key))

    def skip(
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
        """Pass over what has failed or is waited for, and go on, by that transition if one is named.

        `wait` is the id of a wait or of an incident. Neither it nor `at` is needed if only one thing can be meant.
        """
        id, transition = arguments.instance_id(id), arguments.optional_text(transition, "transition")
        order = repairs.Skip(
            _place(id, at, wait), encode_variables(variables), self._environment.user(user), transition
        )
        self._execute(repairs.Repair(id, order), connection, receipt_for("skip", id, idempotency_key))

    def move(
        self,
        id: str,
        to: str,
        *,
        at: str | None = None,
        wait: str | None = None,
        end_others: bool = False,
        variables: object = None,
        user: str | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """End what a token does, and have it enter the element `to`. `end_others` ends the tokens beside it."""
        id, values = arguments.instance_id(id), encode_variables(variables)
        order = repairs.Move(
            _place(id, at, wait),
            values,
            self._environment.user(user),
            check_name(to, "to"),
            arguments.flag(end_others, "end_others"),
        )
        self._execute(repairs.Repair(id, order), connection, receipt_for("move", id, idempotency_key))

    def migrate(
        self,
        process: str | Process | None = None,
        ids: str | Iterable[str] | None = None,
        *,
        from_version: int | None = None,
        to_version: int | None = None,
        mapping: Mapping[str, str] | None = None,
        update_events: bool = False,
        simulate: bool = True,
        user: str | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> MigrationReport:
        """Move running instances to another version, by default the latest: each whole, or not at all.

        It only reports unless `simulate` is false. `mapping` leads from old ids of elements to new ones.
        """
        if process is None and ids is None:
            raise InvalidArgument("say which instances to migrate: give a process, or ids")
        name = process.name if isinstance(process, Process) else process
        wish = Wish(
            None if name is None else check_name(name, "a process's name"),
            None if ids is None else parse_ids(ids),
            _version(from_version, "from_version"),
            _version(to_version, "to_version"),
            _mapping(mapping),
            arguments.flag(update_events, "update_events"),
            self._environment.user(user),
        )
        simulate = arguments.flag(simulate, "simulate")
        arguments.optional_function(on_progress, "on_progress")
        return Migration(self._environment, wish).run(self._host.stepper, simulate, on_progress)


def _version(value: object, what: str) -> int | None:
    if value is not None and (type(value) is not int or not 0 < value < 2**31):
        raise InvalidArgument(f"{what} must be the number of a version, not {shown(value)}")
    return value


def _mapping(mapping: object) -> dict[str, str]:
    if not isinstance(mapping, Mapping | None):
        raise InvalidArgument(f"mapping must map old ids of elements to new ones, and not be {type(mapping).__name__}")
    what = "an element's id in mapping"
    return {check_name(old, what): check_name(new, what) for old, new in (mapping or {}).items()}


def _place(id: str, at: object, wait: object) -> Place:
    at, wait = arguments.optional_text(at, "at"), arguments.optional_text(wait, "wait")
    if wait is None:
        return Place(at)
    found = re.fullmatch(arguments.INCIDENT_ID_FORM, wait.strip().lower())
    if found is None or found[1] != id:
        raise InvalidArgument(f"{wait!r:.80} is not the id of a wait or an incident of instance {id}")
    return Place(at, int(found[2]))
