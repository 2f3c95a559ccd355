"""Reads BPMN tasks: what each waits for, or which service it calls."""

from wakeful.formats.bpmn.code import delegate_name, has_el, literal, read_expression, read_fields
from wakeful.formats.bpmn.vocabulary import CAMUNDA, ZEEBE, extensions, id_of, is_true, setting
from wakeful.formats.markup import Element, children, tag_of
from wakeful.formats.report import Report
from wakeful.model import Act, Assign, Await, Behaviour, Evaluate, Invoke, Pass, Request

_EXTERNAL_TYPES = ("external", "external-worker")


def names_code(task: Element) -> bool:
    """Whether a task says what implements it, as a business rule task may in place of a decision."""
    settings = ("topic", "class", "delegateExpression", "expression")
    return any(setting(task, name) for name in settings) or _job_definition(task) is not None


def read_task(task: Element, report: Report) -> Behaviour:
    match tag_of(task):
        case "task" | "manualTask":
            return Pass()
        case "userTask":
            return Await(kind="task")
        case "receiveTask":
            if is_true(task.get("instantiate")):
                report.unsupported(task, "a receive task that starts the process")
            elif task.get("messageRef"):
                report.warning(task, "messages are not delivered yet: only a signal ends this wait")
            return Await(kind="message")
        case _:
            return _read_call(task, report)


def read_parameters(task: Element, report: Report) -> tuple[Assign, ...]:
    """Injected fields and job headers, which reach the service as input variables."""
    values = read_fields(extensions(task, CAMUNDA, "field"), report)
    for headers in extensions(task, ZEEBE, "taskHeaders"):
        values |= {header.get("key", ""): header.get("value", "") for header in children(headers, "header")}
    return tuple(
        Assign(name=name, value=literal(value) if isinstance(value, str) else value)
        for name, value in values.items()
        if name
    )


def _job_definition(task: Element) -> Element | None:
    return next(extensions(task, ZEEBE, "taskDefinition"), None)


def _read_call(task: Element, report: Report) -> Behaviour:
    result = setting(task, "resultVariable") or setting(task, "resultVariableName")
    code = _implementation(task, result, report)
    if isinstance(code, Evaluate):
        return Act(action=code)
    return Invoke(request=Request(service=code), result=result)


def _implementation(task: Element, result: str | None, report: Report) -> str | Evaluate:
    kind, topic = setting(task, "type"), setting(task, "topic")
    if kind and kind.lower() not in _EXTERNAL_TYPES:
        report.unsupported(task, f"a task of the type {kind!r}")
    elif kind and not topic:
        report.error(task, "an external task needs a topic")
    if name := topic or _job_type(task, report):
        if has_el(name) or name.startswith("="):
            report.unsupported(task, f"an expression as the name of a service ({name!r})")
        return name
    if name := setting(task, "class"):
        return name
    if text := setting(task, "delegateExpression"):
        return delegate_name(task, text, report)
    if text := setting(task, "expression"):
        return read_expression(task, text, result, report)
    return id_of(task)


def _job_type(task: Element, report: Report) -> str | None:
    definition = _job_definition(task)
    if definition is None:
        return None
    if definition.get("retries"):
        report.warn_once(definition, "a job's retries have no effect: they are set where the service is bound")
    return definition.get("type", "").strip()
