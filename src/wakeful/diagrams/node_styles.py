"""The symbol and the words for a node, as far as the model alone tells them."""

import re

from wakeful import model as m
from wakeful.diagrams.scene import Look
from wakeful.text import counted

_EXCLUSIVE = Look("gateway", "decision", "exclusive")
_TRIGGERS = {"message": "message", "broadcast": "signal", "condition": "conditional"}
_BRACED = re.compile(r"[#$]\{([^{}]*)\}")
_DURATION = re.compile(r"P(?:(\d{1,9})W)?(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?")
_MADE_UP = re.compile(r"((.*\.)?(start|end)|.*\.(exit|join)|parallel)(-\d+)?", re.DOTALL)
"""The ids that the builder gives to what its user never named."""


def look_of(node: m.Node) -> Look:
    loop, last = node.loop, not node.flows
    counts = loop and (loop.collection or loop.count)
    markers = () if not loop else ("at-once",) if loop.parallel else ("in-turn",) if counts else ("loop",)
    match node.behaviour:
        case m.Start(trigger=trigger, timer=timer):
            return Look("start", "start", icon_of(catch_event) if (catch_event := trigger or timer) else "")
        case m.End(ends=ends):
            return Look("end", "end", "" if ends == "token" else "terminate", throws=True)
        case m.Throw(escalates=escalates):
            kind, icon = ("escalation", "escalation") if escalates else ("fault", "error")
            return Look("end" if last else "event", kind, icon, throws=True)
        case m.Broadcast():
            return Look("end" if last else "event", "broadcast", "signal", throws=True)
        case m.Compensate():
            return Look("end" if last else "event", "compensation", "compensate", throws=True)
        case m.Sleep():
            return Look("event", "timer", "timer")
        case m.Fork():
            return Look("gateway", "fork", "parallel")
        case m.Join():
            return Look("gateway", "join", "parallel")
        case m.Synchronize(inclusive=inclusive):
            return Look("gateway", "join", "inclusive" if inclusive else "parallel")
        case m.Decide():
            return _EXCLUSIVE
        case m.Await(kind="event"):
            return Look("gateway", "choice of events", "eventBased")
        case m.Pass() if node.routing in (m.Routing.FIRST, m.Routing.CONDITIONS):
            return _EXCLUSIVE
        case m.Pass() if node.routing is m.Routing.ALL and not node.name:
            return Look("gateway", "fork", "parallel")
        case m.Scope(on_event=on_event):
            return Look("frame", "scope", dashed=on_event, markers=markers)
        case m.Group():
            return Look("frame", "super-state")
        case m.CallProcess():
            return Look("call", "call of a process", markers=(*markers, "collapsed"))
        case m.Detach():
            return Look("call", "start of a process", "launch")
        case m.Reinvoke():
            return Look("end", "start of the next run", "loop")
    return Look("task", *_work(node.behaviour), markers=markers)


def _work(behaviour: m.Behaviour) -> tuple[str, str]:
    match behaviour:
        case m.Invoke():
            return "service call", "service"
        case m.Tasks():
            return "user task", "user"
        case m.Await(kind="message"):
            return "wait for a message", "receive"
        case m.Await():
            return "wait", "wait"
        case m.Act(action=m.Notify()):
            return "one-way call", "send"
        case m.Act():
            return "action", "script"
    return "node", ""


def icon_of(catch_event: m.CatchEvent) -> str:
    if isinstance(catch_event, m.Timer):
        return "timer"
    return _TRIGGERS[catch_event.kind] if isinstance(catch_event, m.Trigger) else catch_event.kind


def catch_event_look(catch_event: m.CatchEvent) -> Look:
    return Look("event", icon_of(catch_event), icon_of(catch_event), dashed=not catch_event.interrupting)


def catch_event_text(catch_event: m.CatchEvent) -> str:
    if isinstance(catch_event, m.Catch):
        return catch_event.code or ""
    if isinstance(catch_event, m.Trigger):
        return bare(catch_event.expression.text)
    text = " + ".join(bare(each.text) for each in (catch_event.date, catch_event.duration, catch_event.cycle) if each)
    amounts = found.groups() if (found := _DURATION.fullmatch(text)) else ()
    units = zip(amounts, ("week", "day", "hour", "minute", "second"), strict=False)
    return " ".join(counted(int(amount), unit) for amount, unit in units if amount) or text


def built_text(node: m.Node) -> str:
    """What the builder's user wrote, where the id is only made of that."""
    match node.behaviour:
        case m.Pass() if node.flows and node.flows[0].condition:
            return bare(node.flows[0].condition.text)
        case m.Decide(handler=m.Handle(name=name)):
            return name.rpartition(".")[2]
        case m.Sleep(timer=timer) if re.fullmatch(r"sleep(-\d+)?", node.id):
            return catch_event_text(timer)
        case m.Act(action=m.Evaluate() as action) if node.id.startswith(f"set-{action.result}"):
            return f"{action.result} = {bare(action.expression.text)}"
        case m.Throw(code=code) if node.id.startswith(f"fail-{code}"):
            return code
        case m.Start(trigger=m.Trigger() as trigger):
            return catch_event_text(trigger)
        case m.Scope() if node.loop and node.loop.collection and node.id.startswith(f"each-{node.loop.item}"):
            return f"for each {node.loop.item} in {bare(node.loop.collection.text)}"
        case m.Start() | m.End() | m.Pass() | m.Synchronize() if _MADE_UP.fullmatch(node.id):
            return ""
    return node.id


def bare(expression: str) -> str:
    return found[1].strip() if (found := _BRACED.fullmatch(expression.strip())) else expression
