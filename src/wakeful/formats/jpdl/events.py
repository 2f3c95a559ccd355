"""Which events reach which element."""

from difflib import get_close_matches

from wakeful.formats.findings import Report
from wakeful.formats.jpdl.vocabulary import NODES, ROOT
from wakeful.formats.xml import Element, tag_of
from wakeful.model import Event

TASK_START = "task-start"

_OF_A_TASK = {
    Event.TASK_CREATE,
    Event.TASK_ASSIGN,
    Event.TASK_END,
    Event.TASK_CANCEL,
    Event.TIMER_CREATE,
    Event.TIMER,
}
_OF_A_NODE = {
    *_OF_A_TASK,
    Event.NODE_ENTER,
    Event.NODE_LEAVE,
    Event.NODE_CANCEL,
    Event.BEFORE_SIGNAL,
    Event.AFTER_SIGNAL,
}
_HEARD = {
    **dict.fromkeys(NODES, _OF_A_NODE),
    "task": _OF_A_TASK,
    "process-state": {*_OF_A_NODE, Event.CHILD_CREATED, Event.CHILD_END},
    "super-state": set(Event) - {Event.PROCESS_START, Event.PROCESS_END},
    ROOT: set(Event),
}
_KNOWN = [*(event.value for event in Event), TASK_START]
_LIKENESS_OF_A_SLIP = 0.85


def warn_if_unfired(kind: str, owner: Element, at: Element, report: Report) -> None:
    """A type of the model's own is left to `ctx.fire`, unless it looks like a slip of the pen."""
    if kind in _HEARD[tag_of(owner)]:
        return
    if kind == TASK_START:
        report.warning(at, f"the event {kind!r} is never fired: a task is claimed and completed, not started")
    elif kind in _KNOWN or not kind:
        report.warning(at, f"the event {kind!r} is never fired here and has no effect")
    elif likely := get_close_matches(kind.lower()[:80], _KNOWN, n=1, cutoff=_LIKENESS_OF_A_SLIP):
        report.warning(at, f"the event {kind!r} is never fired, except by a handler: is it {likely[0]!r}?")
