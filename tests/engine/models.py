"""BPMN for the tests of messages, tasks, loops and called processes."""

from itertools import pairwise

from formats.samples import definitions, flow


def chain(*ids):
    return "".join(flow(source, target) for source, target in pairwise(ids))


def process(body, *path, name="p", messages="A B C", signals="S T", start=""):
    """Its start event leads along `path`."""
    declared = "".join(f'<message id="{each}" name="{each}"/>' for each in messages.split())
    declared += "".join(f'<signal id="{each}" name="{each}"/>' for each in signals.split())
    begin = f'<startEvent id="start">{start}</startEvent>{chain("start", *path)}'
    return definitions(f'{declared}<process id="{name}">{begin}{body}</process>')


def message(name):
    return f'<messageEventDefinition messageRef="{name}"/>'


def signal(name):
    return f'<signalEventDefinition signalRef="{name}"/>'


def catch(id, definition):
    return f'<intermediateCatchEvent id="{id}">{definition}</intermediateCatchEvent>'


def throw(id, definition):
    return f'<intermediateThrowEvent id="{id}">{definition}</intermediateThrowEvent>'


def boundary(id, host, definition, interrupting=True):
    cancels = str(interrupting).lower()
    return f'<boundaryEvent id="{id}" attachedToRef="{host}" cancelActivity="{cancels}">{definition}</boundaryEvent>'


def after(duration):
    return f"<timerEventDefinition><timeDuration>{duration}</timeDuration></timerEventDefinition>"


def for_each(collection="items", sequential=False, inside=""):
    settings = f'isSequential="{str(sequential).lower()}" camunda:collection="${{{collection}}}"'
    return (
        f'<multiInstanceLoopCharacteristics {settings} camunda:elementVariable="item">{inside}'
        "</multiInstanceLoopCharacteristics>"
    )


def calls(id, name, inside="", passes='<camunda:in variables="all"/>'):
    extensions = f"<extensionElements>{passes}</extensionElements>"
    return f'<callActivity id="{id}" calledElement="{name}">{extensions}{inside}</callActivity>'
