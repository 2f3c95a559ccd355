"""Reads the events, actions, timers, exception handlers and transitions of a jPDL element."""

import re
from collections.abc import Iterable, Iterator

from lxml import etree
from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl import esb
from wakeful.formats.jpdl.mail import read_mail
from wakeful.formats.jpdl.outline import Outline, Place
from wakeful.formats.jpdl.scripts import Scripts, expression_action, read_config
from wakeful.formats.jpdl.vocabulary import ACTIONS, flag, holds_configuration, is_async, warn_if_unfired
from wakeful.formats.limits import MAX_DEPTH, MAX_XML_BYTES, MEGABYTE
from wakeful.formats.xml import Element, attribute, child, children, namespace_of, tag_of, text_of
from wakeful.model import (
    Act,
    AnyAction,
    Await,
    Behaviour,
    CancelTimer,
    CreateTimer,
    Event,
    ExceptionHandler,
    Flow,
    Handle,
    Invoke,
    Listener,
    Notify,
    Timer,
)

_CATCH_ALL = ("", "Throwable", "Exception", "RuntimeException")
_DELIVERY_ERRORS = ("MessageDeliverException", "MessageDeliveryException")
_DATE_AND_OFFSET = re.compile(r"([#$]\{[^}]*\})\s*([+-].*)?", re.DOTALL)
_MAX_NESTED_TIMERS = 10


def _unqualified(class_name: str) -> str:
    return class_name.strip().rpartition(".")[2]


def _class_of(action: Element) -> str:
    return "" if action.get("expression") else _unqualified(action.get("class", ""))


def split_duedate(text: str) -> tuple[Expression | None, Expression | None]:
    """Its date and its duration."""
    text = text.strip()
    if dated := _DATE_AND_OFFSET.fullmatch(text):
        return Expression(dated[1]), Expression(dated[2]) if dated[2] else None
    return None, Expression(text) if text else None


def _all_actions(element: Element) -> Iterator[Element]:
    for inner in element:
        if tag_of(inner) in ACTIONS:
            yield inner
        if not holds_configuration(inner):
            yield from _all_actions(inner)


class ActionReader:
    """`owner` is always the name of the task, node or process at hand, which a timer without a name takes."""

    def __init__(self, outline: Outline, report: Report) -> None:
        actions = list(_all_actions(outline.top.element))
        self._report = report
        self._named = {name: each for each in actions if (name := each.get("name")) and each.get("ref-name") != name}
        self._scripts = Scripts(outline, [each for each in actions if tag_of(each) == "script"], report)
        self._calls_on_entry: set[Element] = set()
        self._open_timers = 0
        self._room_for_copies = MAX_XML_BYTES

    def listeners(self, element: Element, owner: str) -> tuple[Listener, ...]:
        listeners = []
        for event in children(element, "event"):
            kind = event.get("type", "")
            warn_if_unfired(kind, element, event, self._report)
            if actions := self.event_actions(event, owner, inheritable=True):
                listeners.append(Listener(event=kind, actions=actions))
        return tuple(listeners)

    def exception_handlers(self, element: Element, owner: str) -> tuple[ExceptionHandler, ...]:
        handlers = []
        for handler in children(element, "exception-handler"):
            name = _unqualified(handler.get("exception-class", ""))
            error = None if name in _CATCH_ALL else "DeliveryError" if name in _DELIVERY_ERRORS else name
            actions = self._run_at_once(children(handler, *ACTIONS), owner)
            handlers.append(ExceptionHandler(error=error, actions=actions))
        return tuple(handlers)

    def event_actions(self, element: Element, owner: str, *, inheritable: bool) -> tuple[AnyAction, ...]:
        """Those of an event or a transition."""
        actions = []
        for inner in children(element, *ACTIONS):
            if inner not in self._calls_on_entry and (action := self._action(inner, owner)):
                accepts = flag(inner.get("accept-propagated-events"), inner, self._report) is not False
                deferred = is_async(inner, self._report)
                actions.append(replace(action, inherited=inheritable and accepts, deferred=deferred))
        return tuple(actions)

    def own_action(self, element: Element, owner: str) -> Behaviour:
        """The behaviour of a `node` whose own action this is."""
        self._warn_if_async(element)
        if call := self._call(element):
            return call
        action = self._action(element, owner)
        if action is None:
            return Await()
        if not isinstance(action, Handle):
            message = "this action takes no transition, so the token will wait here for a signal or a timer"
            self._report.warning(element, message)
        return Act(action=action, stay=True)

    def call_on_entry(self, state: Element) -> Invoke | None:
        """A state that calls on node-enter waits for the answer, as a node would. Ask before reading its listeners."""
        events = (event for event in children(state, "event") if event.get("type") == Event.NODE_ENTER)
        for reference in (inner for event in events for inner in children(event, "action")):
            if call := self._call(reference):
                self._calls_on_entry.add(reference)
                return call
        return None

    def ignored_action(self, element: Element, reason: str) -> None:
        """Reports an action that stands where jBPM would never run it."""
        self._report.warning(element, f"<{tag_of(element)}> is never run: {reason}")

    def handler(self, element: Element) -> Handle:
        name = attribute(element, "class")
        return Handle(name=name, config=read_config(element, self._report), line=line_of(element))

    def timer(self, element: Element, owner: str) -> Timer:
        date, duration = split_duedate(element.get("duedate", ""))
        if date is None and duration is None:
            # It must fail its token, as a bad duedate does, and not fire at once.
            duration = Expression("")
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
        return self._run_at_once(elements[:1], owner)

    def _run_at_once(self, elements: Iterable[Element], owner: str) -> tuple[AnyAction, ...]:
        actions = []
        for element in elements:
            self._warn_if_async(element)
            actions.append(self._action(element, owner))
        return tuple(filter(None, actions))

    def _warn_if_async(self, action: Element) -> None:
        if is_async(action, self._report):
            self._report.warning(action, "async has no effect here: it defers a node, or the action of an event")

    def _repeat(self, timer: Element, first_wait: Expression | None) -> Expression | None:
        text = attribute(timer, "repeat")
        if text.lower() in ("", "false", "no"):
            return None
        if timer.get("transition") is not None:
            self._report.warning(timer, "repeat has no effect on a timer that takes a transition")
            return None
        if text.lower() not in ("true", "yes"):
            return Expression(text)
        if first_wait is None:
            self._report.warning(timer, f"repeat={text!r} has no effect: it needs a duedate that is a plain duration")
        return first_wait

    def _call(self, reference: Element) -> Invoke | None:
        element = self._definition(reference)
        if element is None or _class_of(element) != esb.CALL or not self._has_room(reference, element):
            return None
        return esb.read_call(element, self._report)

    def _has_room(self, reference: Element, definition: Element) -> bool:
        """An action is stored once for each ref-name, so a small file could give a huge model."""
        if definition is reference:
            return True
        if self._room_for_copies >= 0:
            self._room_for_copies -= len(etree.tostring(definition, with_tail=False))
            if self._room_for_copies < 0:
                what = "named actions, counted once for each ref-name,"
                self._report.error(reference, f"{what} are larger than the limit of {MAX_XML_BYTES // MEGABYTE} MB")
        return self._room_for_copies >= 0

    def _action(self, reference: Element, owner: str) -> AnyAction | None:
        element = self._definition(reference)
        if element is None or not self._has_room(reference, element):
            return None
        tag, line = tag_of(element), line_of(element)
        if tag == "script":
            return self._scripts.handle(element)
        if tag == "mail":
            return read_mail(element, self._report)
        if tag == "create-timer":
            return self._create_timer(element, owner)
        if tag == "cancel-timer":
            return CancelTimer(name=element.get("name") or owner, line=line)
        if text := attribute(element, "expression"):
            return expression_action(text, line)
        if _class_of(element) == esb.CALL:
            message = f"{esb.CALL} waits only as the action of a <node>: here it sends, and the answer is dropped"
            self._report.warning(reference, message)
            return Notify(request=esb.read_call(element, self._report).request, line=line)
        if _class_of(element) == esb.NOTIFIER:
            return esb.read_notifier(element, self._report)
        if _class_of(element):
            return self.handler(element)
        self._report.warning(element, "the action has no class, expression or ref-name: it does nothing")
        return None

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
            if sum(bool(attribute(element, each)) for each in ("expression", "ref-name", "class")) > 1:
                self._report.warning(element, "only the first of these counts: expression, ref-name, class")
            name = element.get("ref-name")
            if name is None or element.get("expression"):
                return element
            if name not in self._named:
                self._report.warning(element, f"ref-name {name!r} names no action, so nothing is run")
                return None
            element = self._named[name]
        self._report.warning(reference, "ref-name leads in a circle, so nothing is run")
        return None


_CONDITIONS_ANYWHERE = "urn:jbpm.org:jpdl-3.3"


def read_condition(element: Element, report: Report) -> Expression | None:
    """That of a transition or a task."""
    inner = child(element, "condition")
    text = attribute(element, "condition") or text_of(inner) or attribute(inner, "expression")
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
        is_allowed = namespace_of(self._outline.top.element) == _CONDITIONS_ANYWHERE
        if condition and source.tag != "decision" and not is_allowed:
            message = f"only a decision's transitions can have a condition, except in {_CONDITIONS_ANYWHERE}"
            self._report.error(transition, message)
        return condition
