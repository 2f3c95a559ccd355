"""Short ways to write BPMN for tests that run it."""

from itertools import pairwise

from formats.samples import definitions, flow

__all__ = ["flow"]

NAMES = ("one", "two", "three")
# A message, a signal, an error and an escalation of each name, with ids such as `message-one`.
_ROOTS = "".join(
    f'<message id="message-{name}" name="{name}"/><signal id="signal-{name}" name="{name}"/>'
    f'<error id="error-{name}" errorCode="{name}"/><escalation id="escalation-{name}" escalationCode="{name}"/>'
    for name in NAMES
)


def process(*body, id="p", attributes="", beside=""):
    return definitions(f'<process id="{id}" {attributes}>{"".join(body)}</process>{_ROOTS}{beside}')


def path(*ids):
    return "".join(flow(source, target) for source, target in pairwise(ids))


def begin(*ids, start="start"):
    """A plain start event, and flows through these nodes."""
    return f'<startEvent id="{start}"/>{path(start, *ids)}'


def node(tag, id, *content, attributes="", extensions=""):
    extensions = extensions and f"<extensionElements>{extensions}</extensionElements>"
    return f'<{tag} id="{id}" {attributes}>{extensions}{"".join(content)}</{tag}>'


def tasks(*ids):
    return "".join(node("userTask", id) for id in ids)


def on(kind, name=None, attributes="", content=""):
    """An event definition."""
    ref = f'{kind}Ref="{kind}-{name}"' if name else ""
    return f"<{kind}EventDefinition {ref} {attributes}>{content}</{kind}EventDefinition>"


def after(text, kind="timeDuration"):
    return on("timer", content=f"<{kind}>{text}</{kind}>")


def when(condition, attributes=""):
    return on("conditional", attributes=attributes, content=f"<condition>{condition}</condition>")


def catch(id, definition, **more):
    return node("intermediateCatchEvent", id, definition, **more)


def throw(id, definition, **more):
    return node("intermediateThrowEvent", id, definition, **more)


def end(id, definition="", **more):
    return node("endEvent", id, definition, **more)


def boundary(host, definition, to, *, interrupting=True, **more):
    """A boundary event that leads to a new user task."""
    attributes = f'attachedToRef="{host}" cancelActivity="{str(interrupting).lower()}"'
    event = node("boundaryEvent", f"to-{to}", definition, attributes=attributes, **more)
    return event + path(f"to-{to}", to) + tasks(to)


def event_scope(definition, to, *, interrupting=True, **more):
    """An event sub-process that holds a new user task."""
    attributes = f'isInterrupting="{str(interrupting).lower()}"'
    start = node("startEvent", f"to-{to}", definition, attributes=attributes, **more)
    return node("subProcess", f"for-{to}", start, path(f"to-{to}", to), tasks(to), attributes='triggeredByEvent="true"')


def undone_by(host, handler):
    """A compensation boundary event, with a new user task as its handler."""
    return (
        node("boundaryEvent", f"to-{handler}", on("compensate"), attributes=f'attachedToRef="{host}"')
        + f'<association sourceRef="to-{handler}" targetRef="{handler}"/>'
        + node("userTask", handler, attributes='isForCompensation="true"')
    )


def each(attributes="", content=""):
    return f"<multiInstanceLoopCharacteristics {attributes}>{content}</multiInstanceLoopCharacteristics>"


def parameters(inputs=(), outputs=()):
    written = [("input", dict(inputs)), ("output", dict(outputs))]
    entries = (
        f'<camunda:{kind}Parameter name="{name}">{value}</camunda:{kind}Parameter>'
        for kind, values in written
        for name, value in values.items()
    )
    return f"<camunda:inputOutput>{''.join(entries)}</camunda:inputOutput>"
