"""The Engine's user tasks."""

from collections.abc import Iterator

from wakeful.core.accept import unknown_task
from wakeful.core.data.tokens import wait_id
from wakeful.engine import queries
from wakeful.engine.base import EngineBase, receipt_for
from wakeful.runtime.base import arguments
from wakeful.runtime.step import inputs
from wakeful.store.base.records import TaskSelection
from wakeful.values import as_key, check_name, encode_variables
from wakeful.views import messages_and_tasks


class UserTasks(EngineBase):
    def claim(self, task: str, user: str, *, by: str | None = None, connection: object = None) -> None:
        """Assign an open task to that user, unless another has it. The history records `by` as the author."""
        user, by = check_name(user, "user"), self._environment.user(as_key(by, "by"))
        self._execute(inputs.AssignTask(*arguments.task_id(task), user, True, None, by), connection)

    def assign(
        self,
        task: str,
        user: str | None,
        *,
        expected: str | None = None,
        by: str | None = None,
        connection: object = None,
    ) -> None:
        """Give an open task to that user, whoever has it, or with None back to its candidates.

        With `expected` it raises Conflict unless that user still has the task. The empty text stands for nobody.
        """
        expected, by = arguments.optional_text(expected, "expected"), self._environment.user(as_key(by, "by"))
        self._execute(
            inputs.AssignTask(*arguments.task_id(task), as_key(user, "user"), False, expected, by), connection
        )

    def complete(
        self,
        task: str,
        variables: object = None,
        *,
        transition: str | None = None,
        user: str | None = None,
        expected: object = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """Complete an open task. The variables must fit its form fields, if it has any.

        `expected` has the variables that the person has seen. If one has another value by now, it raises Conflict.
        """
        (id, number), transition = arguments.task_id(task), arguments.optional_text(transition, "transition")
        values, seen = encode_variables(variables), encode_variables(expected, "expected")
        command = inputs.CompleteTask(id, number, transition, values, self._environment.user(user), seen)
        self._execute(command, connection, receipt_for("complete", wait_id(id, number), idempotency_key))

    def tasks(
        self,
        *,
        assignee: str | None = None,
        user: str | None = None,
        group: str | None = None,
        process: str | None = None,
        instance: str | None = None,
        element: str | None = None,
    ) -> Iterator[messages_and_tasks.Task]:
        """Open tasks, read a page at a time. `user` takes those that the user has, and those free to claim."""
        names = {"assignee": assignee, "user": user, "group": group, "process": process, "element": element}
        return queries.tasks(self._environment, queries.task_selection(instance, **names))

    def task(self, id: str) -> messages_and_tasks.Task:
        for task in queries.tasks(self._environment, TaskSelection(*arguments.task_id(id))):
            return task
        raise unknown_task(id)
