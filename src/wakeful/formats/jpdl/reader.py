"""Reads the nodes and transitions of a jPDL process definition."""

from wakeful.errors import Finding
from wakeful.expressions import Expression
from wakeful.formats.jpdl.actions import ActionReader
from wakeful.formats.jpdl.vocabulary import ACTIONS, NODES, UNSUPPORTED_NODES, warn_of_unknown
from wakeful.formats.limits import MAX_NODES
from wakeful.formats.markup import Element, child, children, namespace_of, tag_of, text_of
from wakeful.formats.report import Report, line_of
from wakeful.model import Await, Behaviour, Decide, End, Flow, Fork, Join, Model, Node, Pass, Routing, Start

_ROOT = "process-definition"
_NAMESPACE_WITH_GUARDS = "urn:jbpm.org:jpdl-3.3"
_UNNAMED_START = "start-state"


def is_root(root: Element) -> bool:
    return tag_of(root) == _ROOT


def read(root: Element, file: str) -> tuple[list[Model], list[Finding]]:
    report = Report(file, frozenset({_ROOT, *NODES}), "name")
    model = _DefinitionReader(root, report).read()
    if model is None:
        return [], report.findings
    # jBPM deploys a transition that leads nowhere, and fails only if a token takes it.
    report.check(model, dangling="warning")
    return [model], report.findings


def _node_id(element: Element) -> str:
    return element.get("name") or (_UNNAMED_START if tag_of(element) == "start-state" else "")


class _DefinitionReader:
    def __init__(self, root: Element, report: Report) -> None:
        self._root = root
        self._report = report
        self._actions = ActionReader(root, report)
        self._elements = list(children(root, *NODES))
        self._tags = {_node_id(element): tag_of(element) for element in self._elements}

    def read(self) -> Model | None:
        root, name = self._root, self._root.get("name", "")
        if len(self._elements) > MAX_NODES:
            self._report.error(root, f"the process has more nodes than the limit of {MAX_NODES:,}")
            return None
        warn_of_unknown(root, self._report)
        for unused in children(root, "swimlane", "task"):
            self._report.warn_once(unused, f"<{tag_of(unused)}> has no effect: no tasks are created")
        nodes = tuple(self._node(element) for element in self._elements)
        listeners = self._actions.listeners(root, name)
        exception_handlers = self._actions.exception_handlers(root, name)
        start = self._start()
        if start is None:
            return None
        return Model(
            name=name,
            start=start,
            nodes=nodes,
            silent_start=True,
            listeners=listeners,
            exception_handlers=exception_handlers,
            line=line_of(root),
        )

    def _start(self) -> str | None:
        starts = list(children(self._root, "start-state"))
        for extra in starts[1:]:
            self._report.error(extra, "a process can have only one start-state")
        if initial := self._root.get("initial"):
            return self._resolve(initial)
        if not starts:
            self._report.error(self._root, "the process has no start-state")
            return None
        return _node_id(starts[0])

    def _node(self, element: Element) -> Node:
        name = _node_id(element)
        behaviour = self._behaviour(element, name)
        by_conditions = tag_of(element) == "decision" and isinstance(behaviour, Pass)
        return Node(
            id=name,
            behaviour=behaviour,
            flows=self._flows(element, name),
            routing=Routing.CONDITIONS if by_conditions else Routing.DEFAULT,
            timers=tuple(self._actions.timer(timer, name) for timer in children(element, "timer")),
            listeners=self._actions.listeners(element, name),
            exception_handlers=self._actions.exception_handlers(element, name),
            line=line_of(element),
        )

    def _behaviour(self, element: Element, name: str) -> Behaviour:
        tag = tag_of(element)
        if tag in UNSUPPORTED_NODES:
            self._report.unsupported(element, f"<{tag}>")
            return Await()
        actions = list(children(element, *ACTIONS))
        if tag == "node":
            for extra in actions[1:]:
                self._actions.ignored_action(extra, "a node has only one action of its own")
            return self._actions.own_action(actions[0], name) if actions else Pass()
        for action in actions:
            if tag == "fork" and tag_of(action) == "script":
                self._report.unsupported(action, "<script>")
            else:
                self._actions.ignored_action(action, f"in a <{tag}> it belongs inside an <event>")
        match tag:
            case "start-state":
                for task in children(element, "task"):
                    self._report.warning(task, "the start task has no effect: pass its variables to start")
                return Start()
            case "decision":
                return self._decision(element)
            case "fork":
                return Fork()
            case "join":
                return Join()
            case "end-state":
                return self._end(element)
            case _:
                return Await()

    def _decision(self, element: Element) -> Behaviour:
        if text := element.get("expression", "").strip():
            return Decide(expression=Expression(text))
        if (handler := child(element, "handler")) is not None:
            return Decide(handler=self._actions.handler(handler))
        return Pass()

    def _end(self, element: Element) -> End:
        setting = element.get("end-complete-process", "false")
        if setting.lower() in ("yes", "on"):
            self._report.warning(element, f"end-complete-process={setting!r} has no effect: write 'true'")
        return End(ends="instance" if setting.lower() == "true" else "token")

    def _flows(self, node: Element, name: str) -> tuple[Flow, ...]:
        transitions = list(children(node, "transition"))
        if tag_of(node) == "end-state" and transitions:
            self._report.error(transitions[0], "a transition cannot leave an end-state")
        if tag_of(node) == "fork" and len({each.get("name") for each in transitions}) < len(transitions):
            message = "all branches run, where jBPM ran only one of those that share a name or have none"
            self._report.warning(node, message)
        return tuple(self._flow(transition, node, name) for transition in transitions)

    def _flow(self, transition: Element, node: Element, owner: str) -> Flow:
        target = self._resolve(transition.get("to", ""))
        if self._tags.get(target) == "start-state":
            self._report.error(transition, "a transition cannot lead to the start-state")
        return Flow(
            target=target,
            name=transition.get("name"),
            condition=self._condition(transition, node),
            actions=self._actions.actions(transition, owner),
            exception_handlers=self._actions.exception_handlers(transition, owner),
            line=line_of(transition),
        )

    def _resolve(self, path: str) -> str:
        """The top-level node that a path names or, for a super-state, leads into."""
        if path in self._tags:
            return path
        outermost, _, rest = path.removeprefix("/").partition("/")
        if outermost in self._tags and (not rest or self._tags[outermost] == "super-state"):
            return outermost
        return path

    def _condition(self, transition: Element, node: Element) -> Expression | None:
        text = transition.get("condition", "").strip()
        if not text and (element := child(transition, "condition")) is not None:
            text = text_of(element) or element.get("expression", "").strip()
        if not text:
            return None
        if tag_of(node) != "decision" and namespace_of(self._root) != _NAMESPACE_WITH_GUARDS:
            message = f"only a decision's transitions can have a condition, except in {_NAMESPACE_WITH_GUARDS}"
            self._report.error(transition, message)
        if "#{" not in text and "${" not in text and text.lower() not in ("true", "false"):
            self._report.warning(transition, f"the condition {text!r} is never true: it lacks #{{...}}")
        return Expression(text)
