"""The engine's own processes and messages, by way of which a caller could do more than their role allows."""

from typing import Any

from wakeful.access import Role, User
from wakeful.engine import Engine
from wakeful.engine.base import environment_of
from wakeful.runtime import arguments
from wakeful.runtime.job_definitions import JOB
from wakeful.server.refusals import Refusal
from wakeful.store.counts import OWN_PROCESSES

_OWN = (JOB, OWN_PROCESSES)

REFUSAL: dict[int | str, dict[str, Any]] = {403: {"x-codes": ["reserved"]}}


def check_start(process: str) -> None:
    """Not even for an admin, as a run's variables say whom it acts as."""
    if process.startswith(_OWN):
        raise Refusal(403, "reserved", f"{process!r} is the engine's own; use /api/jobs or /api/schedules")


def check_message(name: str) -> None:
    if name.startswith(OWN_PROCESSES):
        raise Refusal(403, "reserved", f"names that begin with {OWN_PROCESSES!r} are the engine's own")


def check_signal(engine: Engine, caller: User, id: str) -> None:
    if not caller.may(Role.OPERATOR):
        for head in environment_of(engine).store.heads([arguments.instance_id(id)]):
            if head.process.startswith(_OWN):
                raise _for_operators(f"a signal to an instance of {head.process!r}", caller)


def check_job(caller: User, name: str) -> None:
    if name.removeprefix(JOB) == "resume" and not caller.may(Role.OPERATOR):
        raise _for_operators("the job 'resume'", caller)


def _for_operators(what: str, caller: User) -> Refusal:
    message = f"{what} needs the role {Role.OPERATOR}, and {caller.name} has the role {caller.role}"
    return Refusal(403, "forbidden", message)
