"""The builder's single steps. `Process` adds the blocks that hold them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta

from msgspec.structs import replace

from wakeful.formats.builder import arguments
from wakeful.formats.builder.arguments import Code, Names, Value, mistake
from wakeful.formats.builder.outline import Outline, Step, Task
from wakeful.model import (
    Act,
    Assignment,
    Await,
    Behaviour,
    CallProcess,
    Detach,
    Evaluate,
    Handle,
    Invoke,
    Notify,
    Reinvoke,
    Request,
    Sleep,
    Tasks,
    Transfer,
    Trigger,
)
from wakeful.model import Task as UserTask


class Steps:
    def __init__(self, name: str) -> None:
        self.name = arguments.name(name, "the name of a process")
        self._outline = Outline()

    def call(
        self,
        service: Code,
        *,
        send: Mapping[str, Value] | None = None,
        receive: Mapping[str, str] | None = None,
        result: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Calls a service and waits for its answer.

        `send` maps entries of the request to expressions; without it all variables are sent. `receive` maps
        variables to entries of the reply, and `result` names one variable for all of it; without either,
        the reply is merged into the variables.
        """
        if receive is not None and result is not None:
            raise mistake("give receive= or result=, not both")
        target, mappings = arguments.service(service), arguments.request_mappings(send)
        reply, result = arguments.reply_mappings(receive), arguments.optional_name(result, "result")
        return self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Invoke(Request(names.service(target), mappings), reply=reply, result=result),
            can_fault=True,
        )

    def notify(self, service: Code, *, send: Mapping[str, Value] | None = None, id: str | None = None) -> None:
        """Calls a service without waiting. Delivery is still durable and retried."""
        target, mappings = arguments.service(service), arguments.request_mappings(send)
        self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Act(Notify(Request(names.service(target), mappings))),
        )

    def run(self, handler: Code, *, id: str | None = None) -> Step:
        """Runs a quick function of the context inside the step, or a StateProxy class."""
        target = arguments.handler(handler)
        return self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Act(Handle(names.handler(target))),
            can_fault=True,
        )

    def set(self, variable: str, value: Value, *, id: str | None = None) -> None:
        """Sets a variable to the value of an expression."""
        action = Evaluate(arguments.expression(value), arguments.name(variable, "a variable"))
        self._add_task(self._outline.new_id(id, f"set-{variable}"), lambda names: Act(action))

    def wait(self, id: str) -> Step:
        """Waits for `engine.signal(instance, at=id)`."""
        return self._add_task(self._outline.new_id(arguments.name(id, "an id")), lambda names: Await())

    def sleep(
        self,
        duration: timedelta | str | None = None,
        *,
        until: date | str | None = None,
        id: str | None = None,
    ) -> Step:
        """Waits for a time, or until a date. Text is literal here unless it holds `#{...}`."""
        timer = arguments.timer(duration, until)
        step_id = self._outline.new_id(id, "sleep")
        return self._add_task(step_id, lambda names: Sleep(replace(timer, name=step_id)))

    def receive(self, message: str, *, key: Value = None, id: str | None = None) -> Step:
        """Waits for `engine.publish(message, key=...)`. `key` is an expression, and by default the business key."""
        name = arguments.label(message, "the name of a message")
        trigger = Trigger("message", name, None if key is None else arguments.expression(key))
        step_id = self._outline.new_id(id, message)
        return self._add(Task(step_id, lambda names: Await("message"), triggers=(trigger,), takes_transitions=False))

    def user_task(
        self,
        id: str,
        *,
        title: str | None = None,
        assignee: str | None = None,
        users: str | Sequence[str] = (),
        groups: str | Sequence[str] = (),
        due: timedelta | date | str | None = None,
    ) -> Step:
        """Waits for `engine.complete`. `users` and `groups` may claim it. Text is literal unless it holds `#{...}`."""
        assignment = Assignment(
            None if assignee is None else arguments.label(assignee, "an assignee"),
            arguments.candidates(users, "users"),
            arguments.candidates(groups, "groups"),
        )
        name = None if title is None else arguments.label(title, "a title")
        task = UserTask(name, assignment=assignment, due=None if due is None else arguments.due(due))
        return self._add_task(self._outline.new_id(arguments.name(id, "an id")), lambda names: Tasks((task,)))

    def call_process(
        self,
        process: "str | Steps",
        *,
        send: Mapping[str, Value] | None = None,
        receive: Mapping[str, str] | None = None,
        key: Value = None,
        id: str | None = None,
    ) -> Step:
        """Starts the latest version of another process, and waits for its end. The mappings are as for `call`."""
        call = replace(_call_of(process, send, key), outputs=(Transfer(arguments.reply_mappings(receive)),))
        return self._add_start(self._outline.new_id(id, _name_of(process)), call)

    def start_process(
        self,
        process: "str | Steps",
        *,
        send: Mapping[str, Value] | None = None,
        key: Value = None,
        result: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Starts another process as a new root, and goes on. The variable `result` takes its id.

        If it cannot be started, that is the fault `StartFailed`.
        """
        detach = Detach(_call_of(process, send, key), arguments.optional_name(result, "result"))
        return self._add_start(self._outline.new_id(id, f"start-{_name_of(process)}"), detach)

    def reinvoke(self, *, send: Mapping[str, Value] | None = None, id: str | None = None) -> Step:
        """Completes the instance, and starts the latest version as a new root with the same key.

        It gets the variables of `send`, or else all. If it cannot be started, that is the fault `StartFailed`.
        """
        reinvoke = Reinvoke((Transfer(arguments.request_mappings(send)),))
        return self._add_start(self._outline.new_id(id, "reinvoke"), reinvoke)

    def _add_start(self, id: str, behaviour: Behaviour) -> Step:
        return self._add(Task(id, lambda names: behaviour, takes_transitions=False), can_fault=True)

    def _add_task(self, id: str, behaviour: Callable[[Names], Behaviour], *, can_fault: bool = False) -> Step:
        return self._add(Task(id, behaviour), can_fault=can_fault)

    def _add(self, task: Task, *, can_fault: bool = False) -> Step:
        self._outline.add(task)
        return Step(self._outline, task, self._outline.current.strand, can_fault=can_fault)


def _name_of(process: str | Steps) -> str:
    return process.name if isinstance(process, Steps) else process


def _call_of(process: str | Steps, send: Mapping[str, Value] | None, key: Value) -> CallProcess:
    return CallProcess(
        arguments.label(_name_of(process), "the name of a process"),
        key=None if key is None else arguments.expression(key),
        inputs=(Transfer(arguments.request_mappings(send)),),
    )
