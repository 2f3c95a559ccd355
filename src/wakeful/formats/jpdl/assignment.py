"""Reads who gets a task: assignments and swimlanes."""

import re

from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.actions import ActionReader
from wakeful.formats.xml import Element, child, children
from wakeful.model import Assignment, Handle, Swimlane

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
        element.get(name, "").strip() for name in ("actor-id", "pooled-actors", "expression", "class")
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
