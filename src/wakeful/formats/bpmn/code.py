"""Reads the code in a BPMN file: expressions, delegates, listeners and mappings."""

import re
from collections.abc import Iterable

from wakeful.expressions import Dialect, Expression
from wakeful.formats import beans
from wakeful.formats.bpmn.vocabulary import CAMUNDA, GATEWAYS, extensions, setting
from wakeful.formats.markup import Element, child, children, tag_of, text_of
from wakeful.formats.report import Report, line_of
from wakeful.model import AnyAction, Assign, Evaluate, Event, Handle, Listener

_SET_VARIABLE = re.compile(r"""(['"])([^'"]+)\1\s*,(.+)""", re.DOTALL)
_WITHOUT_INPUTS = ("process", "sequenceFlow", "startEvent", "boundaryEvent", *GATEWAYS)
_NULL = "${null}"


def strict(text: str) -> Expression:
    return Expression(text, Dialect.STRICT_EL)


def literal(text: str) -> Expression:
    """An expression that gives this text, even where it looks like EL."""
    return strict(re.sub(r"([#$])\{", r"${'\1'}{", text))


def has_el(text: str) -> bool:
    return "${" in text or "#{" in text


def formal_text(element: Element, report: Report) -> str | None:
    """The text of a condition or a timer; None, and a finding, if it is in another language."""
    text, language = text_of(element), element.get("language", "").strip()
    if setting(element, "resource"):
        report.unsupported(element, "an expression in an external resource")
    elif text.startswith("="):
        report.unsupported(element, f"FEEL ({text!r})")
    elif text and language.lower() not in ("", "juel") and tag_of(element) == "conditionExpression":
        report.unsupported(element, f"the language {language!r}")
    else:
        return text
    return None


def delegate_name(element: Element, text: str, report: Report) -> str:
    """The bean that a delegateExpression names."""
    name = beans.referenced_name(text)
    if name is None:
        report.unsupported(element, f"a delegateExpression that is more than a bean's name ({text!r})")
    return name or text


def read_expression(element: Element, text: str, result: str | None, report: Report) -> str | Evaluate:
    """The name to bind if the expression calls a bean, else the action that evaluates it."""
    call = beans.bean_call(text)
    if call is None:
        return Evaluate(expression=strict(text), result=result, line=line_of(element))
    name, arguments = call
    assignment = _SET_VARIABLE.fullmatch(arguments)
    if name == "execution.setVariable" and assignment and result is None:
        value = strict(f"${{{assignment[3].strip()}}}")
        return Evaluate(expression=value, result=assignment[2], line=line_of(element))
    if name.startswith("execution."):
        report.unsupported(element, f"{name}()")
    elif not beans.passes_only_variables(arguments):
        report.unsupported(element, f"a bean call whose arguments are not plain variables ({text!r})")
    return name


def read_fields(fields: Iterable[Element], report: Report) -> dict[str, str | Expression]:
    """The values of `camunda:field` elements."""
    values: dict[str, str | Expression] = {}
    for field in fields:
        name = field.get("name", "").strip()
        text = field.get("expression") or text_of(child(field, "expression"))
        if not name:
            report.error(field, "a field needs a name")
        elif has_el(text):
            values[name] = strict(text)
        else:
            values[name] = text or field.get("stringValue") or text_of(child(field, "string"))
    return values


def read_listeners(element: Element, report: Report) -> tuple[Listener, ...]:
    events = {"start": Event.NODE_ENTER, "end": Event.NODE_LEAVE}
    if tag_of(element) == "process":
        events = {"start": Event.PROCESS_START, "end": Event.PROCESS_END}
    listeners = []
    for listener in extensions(element, CAMUNDA, "executionListener"):
        event = events.get(listener.get("event", ""))
        if event is None:
            report.error(listener, "the event of this execution listener must be 'start' or 'end'")
        elif action := _listener_action(listener, report):
            listeners.append(Listener(event=event, actions=(action,)))
    return tuple(listeners)


def read_flow_actions(flow: Element, report: Report) -> tuple[AnyAction, ...]:
    """As in Camunda, every listener of a flow runs when it is taken, whatever event it names."""
    actions = (_listener_action(listener, report) for listener in extensions(flow, CAMUNDA, "executionListener"))
    return tuple(action for action in actions if action)


def _listener_action(listener: Element, report: Report) -> AnyAction | None:
    config = read_fields(children(listener, "field"), report)
    if any(isinstance(value, Expression) for value in config.values()):
        report.unsupported(listener, "an expression in the field of a listener")
    if name := listener.get("class", "").strip():
        return Handle(name=name, config=config, line=line_of(listener))
    if text := listener.get("delegateExpression", "").strip():
        return Handle(name=delegate_name(listener, text, report), config=config, line=line_of(listener))
    if text := listener.get("expression", "").strip():
        code = read_expression(listener, text, None, report)
        return Handle(name=code, config=config, line=line_of(listener)) if isinstance(code, str) else code
    if child(listener, "script") is not None:
        report.unsupported(listener, "a script in a listener")
    else:
        report.error(listener, "an execution listener needs a class, a delegateExpression or an expression")
    return None


def read_mappings(element: Element, report: Report) -> tuple[tuple[Assign, ...], tuple[Assign, ...]]:
    """The inputs and the outputs of `camunda:inputOutput`."""
    tag = tag_of(element)
    inputs: list[Assign] = []
    outputs: list[Assign] = []
    for mapping in extensions(element, CAMUNDA, "inputOutput"):
        for parameter in children(mapping, "inputParameter", "outputParameter"):
            kind, name = tag_of(parameter), parameter.get("name", "").strip()
            text = text_of(parameter) or _NULL
            if tag in _WITHOUT_INPUTS or (tag, kind) == ("endEvent", "outputParameter"):
                report.error(parameter, f"an {kind} is not allowed on <{tag}>")
            elif not name:
                report.error(parameter, f"an {kind} needs a name")
            elif len(parameter):
                report.unsupported(parameter, f"a <{tag_of(parameter[0])}> as the value of an {kind}")
            elif kind == "inputParameter":
                inputs.append(Assign(name=name, value=strict(text)))
            else:
                # An output that the reply lacks gives null, which clears the value of an earlier visit.
                outputs.append(Assign(name=name, value=Expression(text, Dialect.EL)))
    return tuple(inputs), tuple(outputs)
