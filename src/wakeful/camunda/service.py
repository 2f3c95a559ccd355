"""`engine.camunda`: all that `/engine-rest` does besides the public operations.

A change here is the engine's own input, with the types that the client has declared for its variables.
"""

from collections.abc import Callable, Iterable
from functools import partial

from wakeful.arguments import task_id
from wakeful.camunda.correlation import Correlation, Receiver, SignalOne, correlate
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.camunda.queries import CamundaQueries, Incident
from wakeful.camunda.reports import resumes_of
from wakeful.camunda.variables import StartWithTypes, TypedVariables, WithTypes
from wakeful.core.repair.locate import Place
from wakeful.errors import InvalidArgument
from wakeful.runtime.base import type_info
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step.inputs import CompleteTask, SetVariables
from wakeful.runtime.step.submission import Input, Submission
from wakeful.runtime.submitter import Submitter
from wakeful.runtime.worker.supervisor import Supervisor


class CamundaService:
    def __init__(
        self, environment: Environment, supervisor: Supervisor, submitter: Submitter, broadcast: Callable[..., None]
    ) -> None:
        self._environment, self._submitter, self._broadcast = environment, submitter, broadcast
        self.external_tasks = ExternalTaskService(environment, supervisor)
        self.queries = CamundaQueries(environment)
        self._poll_now = self.external_tasks.poller.poll_now

    def new_id(self) -> str:
        return self._environment.new_identities(1)[0][0]

    def name_deployments(self, numbers: Iterable[int], name: str | None, source: str | None) -> None:
        for number in numbers:
            self._environment.store.definitions.name_deployment(number, name, source)

    def start(self, process: str, version: int, key: str | None, typed: TypedVariables) -> str:
        id = self._submitter.start(process, version, typed.values, key, None, wrap=partial(StartWithTypes, typed=typed))
        self._poll_now()
        return id

    def correlate(self, message: Correlation) -> list[Receiver]:
        receivers = correlate(self._environment, self._submitter, message)
        self._poll_now()
        return receivers

    def broadcast(self, name: str, typed: TypedVariables, user: str) -> None:
        if typed.transient:
            raise InvalidArgument("a transient variable is not supported in a signal without an executionId")
        types = type_info.encode(typed.lasting_types()) if typed.values else b""
        self._broadcast(name, typed.values, user, None, None, types)
        self._poll_now()

    def broadcast_to(self, id: str, name: str, typed: TypedVariables, user: str) -> None:
        self._submit(SignalOne(name, user, typed=typed), id)

    def complete_task(self, task: str, typed: TypedVariables, user: str) -> None:
        id, number = task_id(task)
        self._submit(WithTypes(CompleteTask(number, None, typed.values, user), typed=typed), id)

    def set_variables(self, id: str, typed: TypedVariables, deletions: list[str], user: str) -> None:
        self._submit(WithTypes(SetVariables(Place(), typed.values, user, deletions=deletions), typed=typed), id)

    def resume(self, incident: Incident, user: str) -> None:
        self.external_tasks.execute(resumes_of([incident.stored], user))

    def _submit(self, input: Input, id: str) -> None:
        self.external_tasks.execute([Submission(input, id)])
