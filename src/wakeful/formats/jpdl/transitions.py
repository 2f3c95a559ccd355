"""Reads the transitions of a node or a super-state."""

from wakeful.expressions import Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.actions import ActionReader
from wakeful.formats.jpdl.outline import Outline, Place
from wakeful.formats.xml import Element, child, children, namespace_of, text_of
from wakeful.model import Flow

_NAMESPACE_WITH_GUARDS = "urn:jbpm.org:jpdl-3.3"


def read_condition(element: Element, report: Report) -> Expression | None:
    """That of a transition or a task."""
    text = element.get("condition", "").strip()
    if not text and (inner := child(element, "condition")) is not None:
        text = text_of(inner) or inner.get("expression", "").strip()
    if not text:
        return None
    if "#{" not in text and "${" not in text and text.lower() not in ("true", "false"):
        report.warning(element, f"the condition {text!r} is never true: it lacks #{{...}}")
    return Expression(text)


class TransitionReader:
    def __init__(self, outline: Outline, actions: ActionReader, report: Report) -> None:
        self._outline = outline
        self._actions = actions
        self._report = report
        self._paths = {place.id: place.path for place in outline.places}

    def flows(self, source: Place) -> tuple[Flow, ...]:
        transitions = list(children(source.element, "transition"))
        if source.tag == "end-state" and transitions:
            self._report.error(transitions[0], "a transition cannot leave an end-state")
        if source.tag == "fork" and len({each.get("name") for each in transitions}) < len(transitions):
            message = "all branches run, where jBPM ran only one of those that share a name or have none"
            self._report.warning(source.element, message)
        return tuple(self._flow(transition, source) for transition in transitions)

    def _flow(self, transition: Element, source: Place) -> Flow:
        written = transition.get("to", "")
        named = self._outline.find(written, source.parent or self._outline.top)
        if named is None:
            target, alias, within = self._nowhere(written, transition, source), None, None
        else:
            target, alias = named.entry().id, named.name
            around = named.super_states()
            within = next((each.id for each in source.super_states() if each in around), None)
            if named.entry().tag == "start-state":
                self._report.error(transition, "a transition cannot lead to the start-state")
        return Flow(
            target=target,
            name=transition.get("name"),
            condition=self._condition(transition, source),
            actions=self._actions.event_actions(transition, source.name, inheritable=False),
            exception_handlers=self._actions.exception_handlers(transition, source.name),
            alias=None if alias == target else alias,
            within=within,
            line=line_of(transition),
        )

    def _nowhere(self, written: str, transition: Element, source: Place) -> str:
        """A target that is no node's id, not even that of a namesake in another scope."""
        if written not in self._paths:
            return written
        self._report.warning(transition, f"{written!r} lies in another scope: write '/{self._paths[written]}'")
        return f"{source.parent.path}/{written}" if source.parent and source.super_states() else f"/{written}"

    def _condition(self, transition: Element, source: Place) -> Expression | None:
        condition = read_condition(transition, self._report)
        allows_guards = namespace_of(self._outline.top.element) == _NAMESPACE_WITH_GUARDS
        if condition and source.tag != "decision" and not allows_guards:
            message = f"only a decision's transitions can have a condition, except in {_NAMESPACE_WITH_GUARDS}"
            self._report.error(transition, message)
        return condition
