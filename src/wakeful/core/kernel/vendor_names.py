"""What expressions can name besides variables: the engine's own objects, with the properties that models read."""

from collections.abc import Callable
from typing import Any

from wakeful.core.data.state import Status
from wakeful.core.data.tokens import ROOT, OpenTask, Token, wait_id
from wakeful.core.kernel.step import Step
from wakeful.expressions import MISSING, NOW, Facts, Resolver
from wakeful.model import Event

Values = Callable[[bool], dict[str, Any]]
"""Gives the variables: all that are visible, or only the local ones."""

_EVENT_NAMES: dict[str, str] = {
    **dict.fromkeys((Event.PROCESS_START, Event.NODE_ENTER, Event.LOOP_ENTER), "start"),
    **dict.fromkeys((Event.PROCESS_END, Event.NODE_LEAVE, Event.NODE_CANCEL, Event.LOOP_LEAVE), "end"),
    **dict.fromkeys((Event.TASK_CANCEL, Event.TASK_DELETE), "delete"),
    Event.TRANSITION: "take",
    Event.TASK_CREATE: "create",
    Event.TASK_ASSIGN: "assignment",
    Event.TASK_UPDATE: "update",
    Event.TASK_END: "complete",
    Event.TIMER: "timeout",
}


def named(step: Step, token: Token, task: OpenTask | None, name: str, values: Values) -> Any:
    """MISSING if nothing has that name."""
    match name:
        case "processInstance":
            return _instance(step, values)
        case "processDefinition":
            return _definition(step)
        case "token":
            return _token(step, token, values)
        case "node":
            return _node(step, token.node)
        case "taskMgmtInstance":
            lanes = {lane: {"actorId": actors.assignee} for lane, actors in step.state.swimlanes.items()}
            return Facts(name, {"swimlaneInstances": lanes}, dict)
        case "execution":
            return _execution(step, token, values)
        case "task" | "taskInstance" if task:
            return _task(step, token, task, values)
    if name in step.state.swimlanes:
        return step.state.swimlanes[name].assignee
    return step.now if name == NOW else MISSING


def during(event: str, flow: str | None, resolve: Resolver) -> Resolver:
    """For the expressions of a listener, which can ask what it is told of."""
    told: dict[str, Any] = {"eventName": _EVENT_NAMES.get(event), "currentTransitionId": flow}
    if event == Event.NODE_CANCEL:
        told["canceled"] = True
    return lambda name: value.knowing(told) if type(value := resolve(name)) is Facts else value


def _context(step: Step, values: Values) -> dict[str, Any]:
    """What an execution and a task have in common."""
    return {
        **dict.fromkeys(("tenantId", "eventName", "caseInstanceId")),
        "processInstanceId": step.instance_id,
        "processDefinitionId": _definition_id(step),
        "processDefinition": _definition(step),
        "processInstance": _instance(step, values),
        "variables": lambda: values(False),
        "variablesLocal": lambda: values(True),
        "variableNames": lambda: list(values(False)),
        "variableNamesLocal": lambda: list(values(True)),
    }


def _execution(step: Step, token: Token, values: Values) -> Facts:
    def more() -> dict[str, Any]:
        parent = None if token.id == ROOT else wait_id(step.instance_id, token.parent)
        return _context(step, values) | {
            "activityId": token.node,
            "activityInstanceId": f"{token.node}:{entries['id']}",
            "currentFlowElement": {"id": token.node, "name": entries["currentActivityName"]},
            "currentTransitionId": None,
            "parentId": parent,
            "rootProcessInstanceId": step.lookups.root_id,
            "processInstanceBusinessKey": step.key,
            "superExecution": _caller(step),
            "canceled": step.state.status is Status.CANCELLED,
        }

    entries = {
        "id": wait_id(step.instance_id, token.id),
        "processInstanceId": step.instance_id,
        "processBusinessKey": step.key,
        "businessKey": step.key,
        "currentActivityId": token.node,
        "currentActivityName": step.graph.nodes[token.node].name if token.node else None,
    }
    return Facts("execution", entries, more)


def _caller(step: Step) -> Facts | None:
    caller = step.state.caller
    return Facts("superExecution", {"processInstanceId": caller.instance_id}, dict) if caller else None


def _task(step: Step, token: Token, task: OpenTask, values: Values) -> Facts:
    def more() -> dict[str, Any]:
        return _context(step, values) | {
            "taskDefinitionKey": task.node,
            "executionId": wait_id(step.instance_id, token.id),
            "execution": _execution(step, token, values),
            "token": _token(step, token, values),
            **dict.fromkeys(("createTime", "create"), task.since),
            "followUpDate": task.follow_up,
            "formKey": task.form,
            "owner": None,
        }

    entries = {
        "id": wait_id(step.instance_id, task.number),
        "name": task.name,
        "description": task.description,
        "assignee": task.actors.assignee,
        "actorId": task.actors.assignee,
        "pooledActors": task.actors.groups,
        "dueDate": task.due,
        "priority": task.priority,
    }
    return Facts("task", entries, more)


def _instance(step: Step, values: Values) -> Facts:
    def more() -> dict[str, Any]:
        return {
            **dict.fromkeys(("businessKey", "processBusinessKey"), step.key),
            "processInstanceId": step.instance_id,
            "processDefinitionId": _definition_id(step),
            "processDefinition": _definition(step),
            "superExecution": _caller(step),
            "contextInstance": lambda: {"variables": values(False)},
        }

    return Facts("processInstance", {"id": step.instance_id, "key": step.key}, more)


def _definition(step: Step) -> Facts:
    model = step.graph.model
    entries = {"name": model.name, "version": step.version}
    more = {"id": _definition_id(step), "key": model.name, "versionTag": model.tag}
    return Facts("processDefinition", entries, more.copy)


def _definition_id(step: Step) -> str:
    return f"{step.graph.model.name}:{step.version}"


def _token(step: Step, token: Token, values: Values) -> Facts:
    def more() -> dict[str, Any]:
        # The topmost token at a node is the one that jPDL calls the root.
        branches = [each for each in step.lineage(token) if ROOT not in (each.id, each.parent)]
        return {
            "node": _node(step, token.node),
            "fullName": "/" + "/".join(each.name for each in reversed(branches)),
            "parent": _token(step, step.state.tokens[token.parent], values) if branches else None,
            "root": not branches,
            "processInstance": _instance(step, values),
        }

    return Facts("token", {"id": token.id, "name": token.name or None}, more)


def _node(step: Step, element: str) -> Facts:
    return Facts("node", {"name": element}, lambda: {"processDefinition": _definition(step)})
