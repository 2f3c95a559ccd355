"""Where an instance stands, which also depends on its tasks and on the instances that it has called."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from wakeful.cli.options.common import Target
from wakeful.cli.output.hints import Hints, next_steps, show_hints
from wakeful.cli.output.instances import MOST_WAITS, coloured, show_incidents, show_status, show_waits
from wakeful.cli.output.text import Styled, say

if TYPE_CHECKING:
    from wakeful._exports import Engine, Instance, Task
    from wakeful.recovery.watchdog.why import Explanation

MOST_CALLED = 10


@dataclass(frozen=True, slots=True)
class Standing:
    instance: "Instance"
    called: "list[Instance]"
    """The first few that it waits for, at any depth. Those that make it suspended come first."""
    tasks: "dict[str, Task]"
    hints: Hints
    explanations: "list[Explanation]"
    """Of the waits of all these, if they were asked for."""


def standing_of(id: str, engine: "Engine", target: Target, *, explain: bool = False) -> Standing:
    instance = _read(id, engine)
    called = list(islice(_awaited_instances(instance, engine), MOST_CALLED))
    tasks = {
        task.id: task
        for each in (instance, *called)
        if any(wait.tasks for wait in each.waits)
        for task in islice(engine.tasks(instance=each.id), MOST_WAITS)
    }
    family = [instance, *called]
    explanations = [each for one in family for each in engine.why(one.id, will_work=False)]
    hints = next_steps(family, tasks, explanations, engine, target)
    return Standing(instance, called, tasks, hints, explanations if explain else [])


def _read(id: str, engine: "Engine") -> "Instance":
    from wakeful.views.instances import readable_part

    return readable_part(engine.instance(id))


def _awaited_instances(caller: "Instance", engine: "Engine") -> "Iterator[Instance]":
    ids = [wait.child_id for wait in caller.waits if wait.child_id]
    children = (_read(id, engine) for id in (ids if caller.status == "suspended" else ids[:MOST_CALLED]))
    for child in sorted(children, key=lambda child: child.status != "suspended"):
        yield child
        yield from _awaited_instances(child, engine)


def show_standing(standing: Standing, *, tokens: bool = False, tracebacks: bool = False, full: bool = False) -> None:
    for instance in (standing.instance, *standing.called):
        if instance is not standing.instance:
            say()
            say(
                Styled(f"Called instance {instance.id}", bold=True),
                f"  {instance.process}  ",
                coloured(instance.status),
            )
        statuses = {each.id: each.status for each in standing.called}
        explanations = [each for each in standing.explanations if each.instance_id == instance.id]
        show_waits(instance, standing.tasks, statuses, explanations, tokens=tokens, full=full)
        show_incidents(instance, tracebacks=tracebacks)


def show_outcome(standing: Standing) -> None:
    """What a command says once it has moved an instance."""
    show_status(standing.instance)
    show_standing(standing)
    show_hints(standing.hints)
