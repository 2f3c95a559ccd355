"""The two action handlers of JBossESB, read as calls."""

from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.vocabulary import flag
from wakeful.formats.xml import Element, attribute, attributes_of, child, children, tag_of, text_of
from wakeful.model import FAULT_TO_ORIGINATOR, REPLY_TO_ORIGINATOR, Assign, Copy, Invoke, Notify, Path, Request
from wakeful.model.paths import FAULT_CODE_ENTRY, FAULT_REASON_ENTRY, parse_message_path, parse_path

CALL = "EsbActionHandler"
NOTIFIER = "EsbNotifier"

_SERVICE_NAMES = ("esbCategoryName", "esbServiceName")
_SHARED_SETTINGS = (*_SERVICE_NAMES, "bpmToEsbVars", "globalProcessScope")
_MAPPING_ATTRIBUTES = ("bpm", "esb", "default", "value", "process-scope")
_OUTSIDE_THE_BODY = ("header", "properties", "attachment")

_ORIGINATOR = {"reply": REPLY_TO_ORIGINATOR, "fault": FAULT_TO_ORIGINATOR}


def read_call(action: Element, report: Report) -> Invoke:
    _warn_of_unknown(action, ("esbToBpmVars", "exceptionTransition", "millisToWaitForResponse"), report)
    for obsolete in children(action, "millisToWaitForResponse"):
        report.warning(obsolete, "millisToWaitForResponse is no longer supported: put a timer on the node")
    root = _global_scope(action, report) is not False
    mappings = _mappings(action, "esbToBpmVars", "esb", report)
    return Invoke(
        request=_request(action, _service(action, report), report),
        reply=tuple(_reply_copy(mapping, root, report) for mapping in mappings),
        failure_transition=text_of(child(action, "exceptionTransition")) or None,
        code_entry=FAULT_CODE_ENTRY,
        message_entry=FAULT_REASON_ENTRY,
    )


def read_notifier(action: Element, report: Report) -> Notify | None:
    _warn_of_unknown(action, ("replyToOriginator",), report)
    originator = child(action, "replyToOriginator")
    if originator is not None and text_of(originator) not in _ORIGINATOR:
        report.error(originator, f"replyToOriginator is reply or fault, not {text_of(originator)!r:.80}")
        return None
    service = _service(action, report) if originator is None else _ORIGINATOR[text_of(originator)]
    return Notify(request=_request(action, service, report), line=line_of(action))


def _warn_of_unknown(action: Element, own_settings: tuple[str, ...], report: Report) -> None:
    for setting in action:
        if tag_of(setting) not in (*_SHARED_SETTINGS, *own_settings):
            report.warning(setting, f"<{tag_of(setting)}> is no setting of this handler and has no effect")


def _service(action: Element, report: Report) -> str:
    names = [" ".join(text_of(child(action, tag)).split()) for tag in _SERVICE_NAMES]
    for tag, name in zip(_SERVICE_NAMES, names, strict=True):
        if not name:
            report.error(action, f"the action needs <{tag}>")
    return ".".join(names)


def _request(action: Element, service: str, report: Report) -> Request:
    root = _global_scope(action, report) is True
    mappings = _mappings(action, "bpmToEsbVars", "bpm", report)
    copies = tuple(_request_mapping(mapping, service, root, report) for mapping in mappings)
    return Request(service=service, mappings=copies or None)


def _global_scope(action: Element, report: Report) -> bool | None:
    setting = child(action, "globalProcessScope")
    return None if setting is None else flag(text_of(setting), setting, report)


def _mappings(action: Element, group_tag: str, required: str, report: Report) -> list[Element]:
    mappings = []
    for mapping in (inner for group in children(action, group_tag) for inner in group):
        if not attribute(mapping, required):
            report.error(mapping, f"a mapping in <{group_tag}> needs the attribute {required!r}")
            continue
        for name in attributes_of(mapping):
            if name not in _MAPPING_ATTRIBUTES:
                report.warning(mapping, f"unknown attribute {name!r} of <mapping> has no effect")
        mappings.append(mapping)
    return mappings


def _request_mapping(mapping: Element, service: str, root: bool, report: Report) -> Copy | Assign:
    bpm, esb = attribute(mapping, "bpm"), attribute(mapping, "esb")
    target = _message_path(esb, mapping, report) if esb else (bpm,)
    if esb and len(target) == 1 and parse_path(bpm) is None:
        handler = f"{service}.{target[0]}"
        report.warning(mapping, f"{bpm!r} is MVEL beyond a path, so the handler {handler!r} must give the value")
        return Assign(name=target[0], value=Expression(handler, Dialect.HANDLER, source=bpm))
    return _copy(mapping, _path(bpm, mapping, report), target, root, report)


def _reply_copy(mapping: Element, root: bool, report: Report) -> Copy:
    bpm, esb = attribute(mapping, "bpm"), attribute(mapping, "esb")
    target = _path(bpm, mapping, report) if bpm else (esb,)
    return _copy(mapping, _message_path(esb, mapping, report), target, root, report)


def _copy(mapping: Element, source: Path, target: Path, root: bool, report: Report) -> Copy:
    own_scope = flag(mapping.get("process-scope"), mapping, report)
    return Copy(
        source=source,
        target=target,
        default=mapping.get("default", mapping.get("value")),
        root=root if own_scope is None else own_scope,
    )


def _message_path(text: str, mapping: Element, report: Report) -> Path:
    path = parse_message_path(text) or _unsupported(text, mapping, report)
    if len(path) > 1 and path[0] in _OUTSIDE_THE_BODY and not text.startswith("body"):
        report.warning(mapping, f"a message has only a body, so {text!r} reaches into its entry {path[0]!r}")
    return path


def _path(text: str, mapping: Element, report: Report) -> Path:
    return parse_path(text) or _unsupported(text, mapping, report)


def _unsupported(text: str, mapping: Element, report: Report) -> Path:
    report.unsupported(mapping, f"MVEL beyond a plain path ({text!r})")
    return (text,)
