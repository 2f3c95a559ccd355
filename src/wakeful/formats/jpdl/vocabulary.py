"""The elements, attributes and events of jPDL, and a warning for whatever else a file holds."""

from difflib import get_close_matches

from wakeful.formats.findings import Report
from wakeful.formats.xml import Element, attribute, attributes_of, tag_of
from wakeful.model import Event

ROOT = "process-definition"
_PLAIN_NODES = ("state", "node", "fork", "join", "end-state")
NODES = (*_PLAIN_NODES, "start-state", "decision", "super-state", "process-state", "task-node", "mail-node")
ACTIONS = ("action", "script", "mail", "create-timer", "cancel-timer")
MAIL_ATTRIBUTES = ("to", "actors", "cc", "cc-actors", "bcc", "bcc-actors", "subject", "text", "template")

_IN_ANY_NODE = ("transition", "event", "timer", "exception-handler", *ACTIONS)
_CHILDREN = {
    ROOT: (*NODES, *ACTIONS, "event", "exception-handler", "swimlane", "task"),
    **dict.fromkeys(_PLAIN_NODES, _IN_ANY_NODE),
    **dict.fromkeys(("start-state", "task-node"), (*_IN_ANY_NODE, "task")),
    "decision": (*_IN_ANY_NODE, "handler"),
    "super-state": (*_IN_ANY_NODE, *NODES),
    "process-state": (*_IN_ANY_NODE, "sub-process", "variable"),
    "mail-node": (*_IN_ANY_NODE, "subject", "text"),
    "transition": (*ACTIONS, "condition", "exception-handler"),
    **dict.fromkeys(("event", "exception-handler", "timer", "create-timer"), ACTIONS),
    "swimlane": ("assignment",),
    "task": ("assignment", "controller", "condition", "event", "timer", "reminder", "exception-handler"),
    "controller": ("variable",),
    "script": ("expression", "variable"),
    "mail": ("subject", "text"),
    **dict.fromkeys(("assignment", "sub-process", "variable", "reminder", "cancel-timer"), ()),
}

_ONLY_ONE = ("assignment", "controller", "condition", "handler", "sub-process", "expression", "subject", "text")

_OF_ANY_NODE = ("name", "async")
_OF_ANY_ACTION = ("name", "async", "accept-propagated-events")
_OF_A_TIMER = ("name", "duedate", "repeat", "transition")
_OF_A_CLASS = ("class", "config-type")
_ATTRIBUTES = {
    ROOT: ("name", "initial"),
    **dict.fromkeys(("start-state", "state", "node", "fork", "super-state", "process-state"), _OF_ANY_NODE),
    "join": (*_OF_ANY_NODE, "lock"),
    "decision": (*_OF_ANY_NODE, "expression"),
    "end-state": (*_OF_ANY_NODE, "end-complete-process"),
    "task-node": (*_OF_ANY_NODE, "signal", "create-tasks", "end-tasks"),
    "mail-node": (*_OF_ANY_NODE, *MAIL_ATTRIBUTES),
    "sub-process": ("name", "version", "binding"),
    "variable": ("name", "mapped-name", "access"),
    "swimlane": ("name",),
    "task": ("name", "swimlane", "condition", "duedate", "dueDate", "priority", "blocking", "signalling", "notify"),
    "assignment": (*_OF_A_CLASS, "actor-id", "pooled-actors", "expression"),
    **dict.fromkeys(("controller", "handler"), _OF_A_CLASS),
    "transition": ("name", "to", "condition"),
    "condition": ("expression",),
    "event": ("type",),
    "exception-handler": ("exception-class",),
    "action": (*_OF_ANY_ACTION, *_OF_A_CLASS, "expression", "ref-name"),
    **dict.fromkeys(("script", "cancel-timer"), _OF_ANY_ACTION),
    "mail": (*_OF_ANY_ACTION, *MAIL_ATTRIBUTES),
    **dict.fromkeys(("timer", "reminder"), (*_OF_A_TIMER, "cancel-event")),
    "create-timer": (*_OF_ANY_ACTION, *_OF_A_TIMER),
}


def holds_configuration(element: Element) -> bool:
    """What a handler class holds is its own business, whatever the tags."""
    return element.get("class") is not None and "class" in _ATTRIBUTES.get(tag_of(element), ())


def warn_of_unknown(element: Element, report: Report) -> None:
    """jBPM skips what it does not know, which hides a misspelling."""
    tag = tag_of(element)
    if tag not in _ATTRIBUTES:
        return
    for name in attributes_of(element):
        if name not in _ATTRIBUTES[tag] and name != "description" and not name.startswith("{"):
            report.warning(element, f"unknown attribute {name!r} of <{tag}> has no effect")
    if holds_configuration(element):
        return
    # An attribute comes before a child element of its name.
    seen = {name for name in _ATTRIBUTES[tag] if attribute(element, name)}
    for inner in element:
        if tag_of(inner) in _CHILDREN.get(tag, ()):
            if tag_of(inner) in _ONLY_ONE and tag_of(inner) in seen:
                report.warning(inner, f"this <{tag_of(inner)}> has no effect: <{tag}> has one already")
            seen.add(tag_of(inner))
            warn_of_unknown(inner, report)
        elif tag_of(inner) != "description":
            report.warning(inner, f"unknown element <{tag_of(inner)}> in <{tag}> has no effect")


def flag(text: str | None, at: Element, report: Report) -> bool | None:
    """None if it is not set."""
    word = (text or "").strip().lower()
    if word in ("true", "yes", "on"):
        return True
    if word in ("false", "no", "off"):
        return False
    if word:
        report.warning(at, f"expected true or false, so {text!r} has no effect")
    return None


def is_async(element: Element, report: Report) -> bool:
    """An instance never runs two steps at once, so every continuation is exclusive."""
    text = element.get("async", "")
    return text.strip().lower() == "exclusive" or flag(text, element, report) is True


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
_FIRED_AT = {
    **dict.fromkeys(NODES, _OF_A_NODE),
    "task": _OF_A_TASK,
    "process-state": {*_OF_A_NODE, Event.CHILD_CREATED, Event.CHILD_END},
    "super-state": set(Event) - {Event.PROCESS_START, Event.PROCESS_END},
    ROOT: set(Event),
}
_KNOWN = [*(event.value for event in Event), TASK_START]
_TYPO_SIMILARITY = 0.85


def warn_if_unfired(kind: str, owner: Element, at: Element, report: Report) -> None:
    """A type of the model's own is left to `ctx.fire`, unless it looks like a typo."""
    if kind in _FIRED_AT[tag_of(owner)]:
        return
    if kind == TASK_START:
        report.warning(at, f"the event {kind!r} is never fired: a task is claimed and completed, not started")
    elif kind in _KNOWN or not kind:
        report.warning(at, f"the event {kind!r} is never fired here and has no effect")
    elif likely := get_close_matches(kind.lower()[:80], _KNOWN, n=1, cutoff=_TYPO_SIMILARITY):
        report.warning(at, f"the event {kind!r} is never fired, except by a handler: is it {likely[0]!r}?")
