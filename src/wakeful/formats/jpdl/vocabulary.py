"""The elements and attributes of jPDL, and a warning for whatever else a file holds."""

from wakeful.formats.markup import Element, attributes_of, tag_of
from wakeful.formats.report import Report

UNSUPPORTED_NODES = ("super-state", "process-state", "task-node", "mail-node")
NODES = ("start-state", "state", "node", "decision", "fork", "join", "end-state", *UNSUPPORTED_NODES)
ACTIONS = ("action", "script", "mail", "create-timer", "cancel-timer")

_IN_ANY_NODE = ("transition", "event", "timer", "exception-handler", *ACTIONS)
_CHILDREN = {
    "process-definition": (*NODES, *ACTIONS, "event", "exception-handler", "swimlane", "task"),
    **dict.fromkeys(("state", "node", "fork", "join", "end-state"), _IN_ANY_NODE),
    "start-state": (*_IN_ANY_NODE, "task"),
    "decision": (*_IN_ANY_NODE, "handler"),
    "transition": (*ACTIONS, "condition", "exception-handler"),
    **dict.fromkeys(("event", "exception-handler", "timer", "create-timer"), ACTIONS),
}

_OF_ANY_ACTION = ("name", "async", "accept-propagated-events")
_OF_A_TIMER = ("duedate", "repeat", "transition")
_ATTRIBUTES = {
    "process-definition": ("name", "initial"),
    **dict.fromkeys(("start-state", "state", "node", "fork"), ("name", "async")),
    "join": ("name", "async", "lock"),
    "decision": ("name", "async", "expression"),
    "end-state": ("name", "async", "end-complete-process"),
    "transition": ("name", "to", "condition"),
    "condition": ("expression",),
    "event": ("type",),
    "exception-handler": ("exception-class",),
    "handler": ("class", "config-type"),
    "action": (*_OF_ANY_ACTION, "class", "config-type", "expression", "ref-name"),
    "timer": ("name", *_OF_A_TIMER),
    "create-timer": (*_OF_ANY_ACTION, *_OF_A_TIMER),
    "cancel-timer": _OF_ANY_ACTION,
}


def warn_of_unknown(element: Element, report: Report) -> None:
    """jBPM skips what it does not know, which hides a misspelling."""
    tag = tag_of(element)
    if tag not in _ATTRIBUTES:
        return
    for name in attributes_of(element):
        if name not in _ATTRIBUTES[tag] and name != "description" and not name.startswith("{"):
            report.warning(element, f"unknown attribute {name!r} of <{tag}> has no effect")
    for inner in element if tag in _CHILDREN else ():
        if tag_of(inner) in _CHILDREN[tag]:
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
        report.error(at, f"expected true or false, not {text!r}")
    return None
