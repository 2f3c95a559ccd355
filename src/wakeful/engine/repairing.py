"""The Engine's repairs. The history records each with its `user`, which by default is the setting, else the login."""

import re

from wakeful.core.places import Place
from wakeful.engine.base import EngineBase, receipt_for
from wakeful.errors import InvalidArgument
from wakeful.runtime import arguments, repairs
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
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """Set process variables, or with `at` or `wait` those that the token there sees.

        Conditional events see the change. A parked call sends the new values when it is resumed.
        """
        id = arguments.instance_id(id)
        order = repairs.Set(_place(id, at, wait), encode_variables(variables), self._environment.user(user))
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
            _place(id, at, wait), values, self._environment.user(user), check_name(to, "to"), bool(end_others)
        )
        self._execute(repairs.Repair(id, order), connection, receipt_for("move", id, idempotency_key))


def _place(id: str, at: object, wait: object) -> Place:
    at, wait = arguments.optional_text(at, "at"), arguments.optional_text(wait, "wait")
    if wait is None:
        return Place(at)
    # The incident of a stored input has a number below zero.
    found = re.fullmatch(f"{id}-(-?[0-9]{{1,18}})", wait.strip().lower())
    if found is None:
        raise InvalidArgument(f"{wait!r:.80} is not the id of a wait or an incident of instance {id}")
    return Place(at, int(found[1]))
