"""Reads a task-node, its tasks, and who gets them."""

import re
from typing import Literal

from msgspec.structs import replace

from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.access import copies_in, copies_out, read_accesses
from wakeful.formats.jpdl.actions import ActionReader, read_condition, split_duedate
from wakeful.formats.jpdl.mail import mail_to_assignee
from wakeful.formats.jpdl.vocabulary import TASK_START, flag, warn_if_unfired
from wakeful.formats.xml import Element, attribute, child, children, tag_of, text_of
from wakeful.model import (
    AnyAction,
    Assignment,
    CancelTimer,
    CreateTimer,
    Event,
    FormField,
    Handle,
    Listener,
    Swimlane,
    Task,
    Tasks,
)

_Signal = Literal["last", "last-wait", "first", "first-wait", "unsynchronized", "never"]
_SIGNALS: tuple[_Signal, ...] = ("last", "last-wait", "first", "first-wait", "unsynchronized", "never")
_PRIORITIES = {"highest": 1, "high": 2, "normal": 3, "low": 4, "lowest": 5}
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,9}")


def _first(task: Task, event: str, action: AnyAction) -> Task:
    return replace(task, listeners=(Listener(event=event, actions=(action,)), *task.listeners))


def _last(task: Task, event: str, action: AnyAction) -> Task:
    return replace(task, listeners=(*task.listeners, Listener(event=event, actions=(action,))))


class TaskReader:
    def __init__(self, root: Element, actions: ActionReader, report: Report) -> None:
        self._actions = actions
        self._report = report
        self.swimlanes = read_swimlanes(root, actions, report)

    def warn_of_uncreated(self, holder: Element) -> None:
        """jBPM creates the tasks of the process and of its start-state only when an application asks."""
        for task in children(holder, "task"):
            if tag_of(holder) != "start-state":
                self._report.warning(task, "a <task> outside a task-node is never created")
                continue
            lane = self.swimlanes.get(task.get("swimlane", ""))
            actor = f", and its actor as {lane.name!r}" if lane and lane.assignment == by_variable(lane.name) else ""
            self._report.warning(task, f"the start task is not created: pass its variables to start{actor}")

    def task_node(self, element: Element, name: str) -> Tasks:
        return Tasks(
            tasks=tuple(self._task(task, name) for task in children(element, "task")),
            leave=self._signal(element),
            create=self._flag(element, "create-tasks") is not False,
            leftovers="complete" if self._flag(element, "end-tasks") else "keep",
        )

    def _task(self, element: Element, default_name: str) -> Task:
        name = element.get("name") or default_name
        description = " ".join(text_of(child(element, "description")).split()) or element.get("description")
        date, duration = split_duedate(element.get("duedate", element.get("dueDate", "")))
        swimlane = self._swimlane(element)
        task = Task(
            name=Expression(name, Dialect.TEXT),
            description=Expression(description) if description else None,
            condition=read_condition(element, self._report),
            assignment=Assignment() if swimlane else read_assignment(element, self._actions, self._report),
            swimlane=swimlane,
            due=date or duration,
            due_offset=duration if date else None,
            priority=Expression(f"#{{{self._priority(element)}}}"),
            listeners=self._actions.listeners(element, name),
            exception_handlers=self._actions.exception_handlers(element, name),
            blocking=self._flag(element, "blocking") is True,
            signalling=self._flag(element, "signalling") is not False,
            line=line_of(element),
        )
        for timer in children(element, "timer", "reminder"):
            task = self._with_timer(task, timer, element, name)
        if self._flag(element, "notify"):
            task = _last(task, Event.TASK_ASSIGN, mail_to_assignee("task-assign", element))
        controller = child(element, "controller")
        return task if controller is None else self._with_controller(task, controller)

    def _flag(self, element: Element, name: str) -> bool | None:
        return flag(element.get(name), element, self._report)

    def _signal(self, element: Element) -> _Signal:
        text = element.get("signal", "last").strip()
        for signal in _SIGNALS:
            if signal == text.lower():
                return signal
        self._report.warning(element, f"signal is one of {', '.join(_SIGNALS)}, so {text!r} is taken as 'last'")
        return "last"

    def _swimlane(self, task: Element) -> str | None:
        name = task.get("swimlane")
        if not name:
            return None
        if name not in self.swimlanes:
            self._report.warning(task, f"there is no swimlane {name!r}")
            return None
        for unused in children(task, "assignment"):
            self._report.warning(unused, "<assignment> has no effect on a task that has a swimlane")
        return name

    def _priority(self, task: Element) -> int:
        text = attribute(task, "priority").lower() or "normal"
        if _WHOLE_NUMBER.fullmatch(text):
            return int(text)
        if text not in _PRIORITIES:
            self._report.error(task, f"priority is a whole number or one of {', '.join(_PRIORITIES)}, not {text!r}")
        return _PRIORITIES.get(text, _PRIORITIES["normal"])

    def _with_timer(self, task: Task, element: Element, owner: Element, name: str) -> Task:
        timer = self._actions.timer(element, name)
        if tag_of(element) == "reminder":
            timer = replace(timer, actions=(mail_to_assignee("task-reminder", element),))
        events = dict.fromkeys(re.findall(r"[^\s,]+", element.get("cancel-event", Event.TASK_END)))
        for event in events:
            warn_if_unfired(event, owner, element, self._report)
            if event != Event.TASK_END:
                task = _first(task, event, CancelTimer(name=timer.name, line=timer.line))
        # A task that has ended was started, though nothing said when, and needs no reminder.
        if Event.TASK_END in events or TASK_START in events or tag_of(element) == "reminder":
            return replace(task, timers=(*task.timers, timer))
        return _first(task, Event.TASK_CREATE, CreateTimer(timer=timer, line=timer.line))

    def _with_controller(self, task: Task, controller: Element) -> Task:
        if attribute(controller, "class"):
            handle = self._actions.handler(controller)
            return _last(_first(task, Event.TASK_CREATE, handle), Event.TASK_END, handle)
        accesses = read_accesses(controller, self._report)
        # jBPM refuses neither a null for what is required nor a value for what is only read.
        fields = tuple(FormField(name=each.mapped_name) for each in accesses)
        return replace(task, reads=copies_in(accesses), writes=copies_out(accesses), fields=fields)


IDENTITY_HANDLER = "org.jbpm.identity.assignment.ExpressionAssignmentHandler"
"""Stands for the identity expressions that need a directory of users and groups."""

_TERM = re.compile(r"(user|group|variable|swimlane)\(([^()]+)\)")


def read_swimlanes(root: Element, actions: ActionReader, report: Report) -> dict[str, Swimlane]:
    starters = {task.get("swimlane") for start in children(root, "start-state") for task in children(start, "task")}
    swimlanes = {}
    for element in children(root, "swimlane"):
        name = element.get("name")
        if not name:
            report.warning(element, "a <swimlane> without a name has no effect")
            continue
        if name in swimlanes:
            report.warning(element, f"this swimlane takes the place of an earlier one called {name!r}")
        assignment = read_assignment(element, actions, report)
        if name in starters and assignment == Assignment():
            # jBPM gives it to whoever is logged in. Here the caller says who that is.
            assignment = by_variable(name)
        swimlanes[name] = Swimlane(name=name, assignment=assignment)
    return swimlanes


def read_assignment(owner: Element, actions: ActionReader, report: Report) -> Assignment:
    element = child(owner, "assignment")
    if element is None:
        return Assignment()
    actor, pool, identity, class_name = (
        attribute(element, name) for name in ("actor-id", "pooled-actors", "expression", "class")
    )
    if sum(map(bool, (actor or pool, identity, class_name))) > 1:
        report.warning(element, "only the first of these counts: actor-id and pooled-actors, expression, class")
    if actor or pool:
        return Assignment(assignee=Expression(actor) if actor else None, groups=Expression(pool) if pool else None)
    if identity:
        return _by_identity(identity, element)
    if class_name:
        return Assignment(handler=actions.handler(element))
    report.warning(element, "the assignment names nobody")
    return Assignment()


def _by_identity(text: str, element: Element) -> Assignment:
    term = _TERM.fullmatch(text)
    if term is None:
        return Assignment(handler=Handle(name=IDENTITY_HANDLER, config={"expression": text}, line=line_of(element)))
    name = term[2].strip()
    match term[1]:
        case "user":
            return Assignment(assignee=Expression(name, Dialect.TEXT))
        case "group":
            return Assignment(groups=Expression(name, Dialect.TEXT))
        case "variable":
            return by_variable(name)
        case _:
            return Assignment(assignee=Expression(f"#{{taskMgmtInstance.swimlaneInstances[{_quoted(name)}].actorId}}"))


def by_variable(name: str) -> Assignment:
    return Assignment(assignee=Expression(f"#{{contextInstance.getVariable({_quoted(name)})}}"))


def _quoted(name: str) -> str:
    return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"
