"""Reads what a jPDL element does beside moving a token: events, actions, timers and exception handlers."""

import re

from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats import beans
from wakeful.formats.jpdl import esb
from wakeful.formats.jpdl.config import read_config
from wakeful.formats.jpdl.vocabulary import ACTIONS, flag
from wakeful.formats.limits import MAX_DEPTH
from wakeful.formats.markup import Element, children, tag_of
from wakeful.formats.report import Report, line_of
from wakeful.model import (
    Act,
    AnyAction,
    Await,
    Behaviour,
    CancelTimer,
    CreateTimer,
    Evaluate,
    Event,
    ExceptionHandler,
    Handle,
    Listener,
    Timer,
)

_EVENTS_OF_THE_PROCESS = (Event.PROCESS_START, Event.PROCESS_END, Event.TRANSITION)
_CATCH_ALL = ("", "Throwable", "Exception", "RuntimeException")
_DELIVERY_ERRORS = ("MessageDeliverException", "MessageDeliveryException")
_DATE_AND_OFFSET = re.compile(r"([#$]\{[^}]*\})\s*([+-].*)?", re.DOTALL)
_MAX_NESTED_TIMERS = 10


def _unqualified(class_name: str) -> str:
    return class_name.strip().rpartition(".")[2]


def _due(text: str) -> tuple[Expression | None, Expression | None]:
    """The date and the duration of a duedate."""
    if dated := _DATE_AND_OFFSET.fullmatch(text):
        return Expression(dated[1]), Expression(dated[2]) if dated[2] else None
    return None, Expression(text) if text else None


class ActionReader:
    """`owner` is always the name of the node or process at hand, which a timer without a name takes."""

    def __init__(self, root: Element, report: Report) -> None:
        self._report = report
        self._named: dict[str, Element] = {}
        self._open_timers = 0
        self._index(root)

    def _index(self, element: Element) -> None:
        for inner in element:
            name = inner.get("name")
            if name and tag_of(inner) in ACTIONS and inner.get("ref-name") != name:
                self._named[name] = inner
            # What a handler holds is its configuration, whatever the tags.
            if inner.get("class") is None:
                self._index(inner)

    def listeners(self, element: Element, owner: str) -> tuple[Listener, ...]:
        is_process = element.getparent() is None
        fired = [event for event in Event if is_process or event not in _EVENTS_OF_THE_PROCESS]
        listeners = []
        for event in children(element, "event"):
            kind = event.get("type", "")
            if kind not in fired:
                self._report.warning(event, f"the event {kind!r} is never fired here and has no effect")
            elif actions := self.actions(event, owner, inheritable=True):
                listeners.append(Listener(event=Event(kind), actions=actions))
        return tuple(listeners)

    def exception_handlers(self, element: Element, owner: str) -> tuple[ExceptionHandler, ...]:
        handlers = []
        for handler in children(element, "exception-handler"):
            name = _unqualified(handler.get("exception-class", ""))
            error = None if name in _CATCH_ALL else "DeliveryError" if name in _DELIVERY_ERRORS else name
            handlers.append(ExceptionHandler(error=error, actions=self.actions(handler, owner)))
        return tuple(handlers)

    def actions(self, element: Element, owner: str, *, inheritable: bool = False) -> tuple[AnyAction, ...]:
        actions = []
        for inner in children(element, *ACTIONS):
            if action := self._action(inner, owner):
                accepts = flag(inner.get("accept-propagated-events"), inner, self._report) is not False
                actions.append(replace(action, inherited=inheritable and accepts))
        return tuple(actions)

    def own_action(self, element: Element, owner: str) -> Behaviour:
        """The behaviour of a `node` whose own action this is."""
        definition = self._definition(element)
        if definition is not None and self._class_of(definition) == esb.CALL:
            return esb.read_call(definition, self._report)
        action = self._action(element, owner)
        if action is None:
            return Await()
        if not isinstance(action, Handle):
            message = "this action takes no transition, so the token will wait here for a signal or a timer"
            self._report.warning(element, message)
        return Act(action=action, stay=True)

    def ignored_action(self, element: Element, reason: str) -> None:
        """Reports an action that stands where jBPM would never run it."""
        definition = self._definition(element)
        if definition is not None and self._class_of(definition) == esb.CALL:
            self._misplaced_call(element)
        else:
            self._report.warning(element, f"<{tag_of(element)}> is never run: {reason}")

    def handler(self, element: Element) -> Handle:
        if self._class_of(element) == esb.CALL:
            self._misplaced_call(element)
        name = element.get("class", "").strip()
        return Handle(name=name, config=read_config(element), line=line_of(element))

    def timer(self, element: Element, owner: str) -> Timer:
        date, duration = _due(element.get("duedate", "").strip())
        return Timer(
            name=element.get("name") or owner,
            date=date,
            duration=duration,
            repeat=self._repeat(element, duration if date is None else None),
            actions=self._timer_actions(element, owner),
            transition=element.get("transition"),
            line=line_of(element),
        )

    def _timer_actions(self, timer: Element, owner: str) -> tuple[AnyAction, ...]:
        elements = list(children(timer, *ACTIONS))
        for extra in elements[1:]:
            self.ignored_action(extra, "a timer has only one action")
        action = self._action(elements[0], owner) if elements else None
        return (action,) if action else ()

    def _repeat(self, timer: Element, first_wait: Expression | None) -> Expression | None:
        text = timer.get("repeat", "").strip()
        if text.lower() in ("", "false", "no"):
            return None
        if timer.get("transition") is not None:
            self._report.warning(timer, "repeat has no effect on a timer that takes a transition")
            return None
        if text.lower() not in ("true", "yes"):
            return Expression(text)
        if first_wait is None:
            self._report.error(timer, f"repeat={text!r} needs a duedate that is a plain duration")
        return first_wait

    def _action(self, reference: Element, owner: str) -> AnyAction | None:
        element = self._definition(reference)
        if element is None:
            return None
        tag, line = tag_of(element), line_of(element)
        if tag in ("script", "mail"):
            self._report.unsupported(element, f"<{tag}>")
        elif tag == "create-timer":
            return self._create_timer(element, owner)
        elif tag == "cancel-timer":
            return CancelTimer(name=element.get("name") or owner, line=line)
        elif text := element.get("expression", "").strip():
            return self._expression_action(text, element)
        elif self._class_of(element) == esb.CALL:
            self._misplaced_call(reference)
        elif self._class_of(element) == esb.NOTIFIER:
            return esb.read_notifier(element, self._report)
        elif self._class_of(element):
            return self.handler(element)
        else:
            self._report.warning(element, "the action has no class, expression or ref-name: it does nothing")
        return None

    def _expression_action(self, text: str, element: Element) -> AnyAction:
        name = beans.referenced_name(text)
        if (call := beans.bean_call(text)) and not call[1]:
            name = call[0]
        if name and "." in name:
            return Handle(name=name, line=line_of(element))
        return Evaluate(expression=Expression(text), line=line_of(element))

    def _create_timer(self, element: Element, owner: str) -> CreateTimer | None:
        # Through ref-name, a timer's action can be the one that creates it.
        if self._open_timers >= _MAX_NESTED_TIMERS:
            message = f"timers create one another in a circle, or more than {_MAX_NESTED_TIMERS} deep"
            self._report.error(element, message)
            return None
        self._open_timers += 1
        timer = self.timer(element, owner)
        self._open_timers -= 1
        return CreateTimer(timer=timer, line=line_of(element))

    def _definition(self, reference: Element) -> Element | None:
        """Follows ref-name to the action that says what to do."""
        element = reference
        for _ in range(MAX_DEPTH):
            name = element.get("ref-name")
            if name is None or element.get("expression"):
                return element
            if name not in self._named:
                self._report.warning(element, f"ref-name {name!r} names no action, so nothing is run")
                return None
            element = self._named[name]
        self._report.error(reference, "ref-name leads in a circle")
        return None

    @staticmethod
    def _class_of(element: Element) -> str:
        return "" if element.get("expression") else _unqualified(element.get("class", ""))

    def _misplaced_call(self, element: Element) -> None:
        message = f"{esb.CALL} must be the action of a <node>; to send without waiting, use {esb.NOTIFIER}"
        self._report.error(element, message)
