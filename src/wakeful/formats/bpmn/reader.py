"""Reads the executable processes of a BPMN file."""

from wakeful.errors import Finding, has_errors
from wakeful.formats.bpmn.conflicts import check_root_elements, check_triggers
from wakeful.formats.bpmn.data import read_data_objects
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.languages import NULL, is_computed
from wakeful.formats.bpmn.listeners import read_listeners
from wakeful.formats.bpmn.mappings import read_parameters
from wakeful.formats.bpmn.scopes import Content, read_content, with_catch_events
from wakeful.formats.bpmn.unsupported import inspect
from wakeful.formats.bpmn.vocabulary import (
    BPMN,
    NODES,
    WAKEFUL,
    ZEEBE,
    attribute,
    extension,
    has_part,
    id_of,
    is_true,
    label_of,
    parts,
    setting,
)
from wakeful.formats.bpmn.wiring import Wiring
from wakeful.formats.findings import Report, line_of
from wakeful.formats.limits import MAX_NODES
from wakeful.formats.xml import Element, tag_of, text_of
from wakeful.model import Assign, Model, Start, Trigger


def is_root(root: Element) -> bool:
    return root.tag == f"{{{BPMN}}}definitions"


def read(root: Element, file: str) -> tuple[list[Model], list[Finding]]:
    document = Document(root, file)
    models = []
    processes = _executable_processes(root, document.report)
    for process in processes:
        if model := _read_process(document, process):
            document.report.check(model)
            models.append(model)
    if models:
        check_root_elements(document, root)
    if processes and _seems_descriptive(document, root, processes):
        message = "the diagram seems only descriptive: it is drawn, but neither marked executable nor set up to run"
        document.report.warning(processes[0], message)
    return models, document.report.findings


def _seems_descriptive(document: Document, root: Element, processes: list[Element]) -> bool:
    """Drawing tools leave out isExecutable, which then counts as true. This explains the errors that follow."""
    if any(process.get("isExecutable") for process in processes):
        return False
    conditions = [text_of(each) for each in root.iter(f"{{{BPMN}}}conditionExpression") if text_of(each)]
    if not any(tag_of(each) == "BPMNDiagram" for each in root) or any(map(is_computed, conditions)):
        return False
    if document.has_extensions:
        # An export may keep some of Zeebe's, which could never run conditions that are only words.
        return document.target is Target.ZEEBE and bool(conditions)
    return bool(conditions) or has_errors(document.report.findings)


def _executable_processes(root: Element, report: Report) -> list[Element]:
    processes = list(parts(root, "process"))
    # Some tools give a pool that is drawn empty a process of its own.
    drawn = [process for process in processes if has_part(process, *NODES)]
    with_nodes = set(drawn)
    executable = [each for each in processes if is_true(each.get("isExecutable"), default=each in with_nodes)]
    if not executable and drawn:
        report.error(drawn[0], 'the diagram is only descriptive: its processes have isExecutable="false"')
    elif not executable:
        report.error(root, "the file holds no process to run")
    for process in drawn if executable else ():
        if not is_true(process.get("isExecutable"), default=True):
            report.warning(process, 'the process is not deployed: it has isExecutable="false"')
    return executable


def _read_process(document: Document, process: Element) -> Model | None:
    if sum(1 for _ in process.iter(*(f"{{{BPMN}}}{tag}" for tag in NODES))) > MAX_NODES:
        document.report.error(process, f"the process has more nodes than the limit of {MAX_NODES:,}")
        return None
    inspect(document, process)
    read_parameters(document, process)
    content = read_content(document, process, None)
    listeners = read_listeners(document, process)
    if not has_part(process, "startEvent"):
        document.report.error(process, "the process has no start event")
        return None
    model = Model(
        name=id_of(process),
        start=_start(document, process, content.wiring),
        nodes=tuple(content.nodes),
        title=label_of(process),
        tag=setting(process, "versionTag") or attribute(extension(process, ZEEBE, "versionTag"), "value") or None,
        singleton=is_true(setting(process, "singleton", WAKEFUL)),
        defaults=read_data_objects(document, process) + _initiators(process),
        listeners=listeners,
        line=line_of(process),
        shares_messages=document.target is Target.ZEEBE and _takes_messages(content),
    )
    check_triggers(document, process, _start_triggers(model), starting=True)
    return with_catch_events(model, content.catch_events)


def _initiators(process: Element) -> tuple[Assign, ...]:
    """Null, as Camunda has it when nobody is logged in."""
    names = (setting(start, "initiator") for start in parts(process, "startEvent"))
    return tuple(Assign(name=name, value=NULL) for name in names if name)


def _takes_messages(content: Content) -> bool:
    starts = (node.behaviour.trigger for node in content.nodes if isinstance(node.behaviour, Start))
    catch_events = (*content.catch_events, *starts, *(trigger for node in content.nodes for trigger in node.triggers))
    return any(isinstance(catch_event, Trigger) and catch_event.kind == "message" for catch_event in catch_events)


def _start(document: Document, process: Element, wiring: Wiring) -> str | None:
    """Where `engine.start` begins."""
    starts = list(parts(process, "startEvent"))
    plain, timed = ([each for each in starts if wiring.trigger(each) == trigger] for trigger in ("none", "timer"))
    for extra in plain[1:]:
        document.report.error(extra, "only one start event without a trigger is allowed")
    for extra in timed[0 if plain else 1 :] if document.for_camunda_7 else ():
        document.report.error(extra, "a timer start event cannot stand beside another, or one without a trigger")
    chosen = plain or timed or (starts if len(starts) == 1 else [])
    return id_of(chosen[0]) if chosen else None


def _start_triggers(model: Model) -> list[Trigger]:
    """All but the messages, which the checks of every model cover."""
    starts = (node.behaviour for node in model.nodes if isinstance(node.behaviour, Start))
    return [start.trigger for start in starts if start.trigger and start.trigger.kind != "message"]
