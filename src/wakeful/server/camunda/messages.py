"""Messages and BPMN signals."""

from fastapi import Request, Response
from pydantic import Field

from wakeful.access import Role
from wakeful.camunda.correlation import Correlation, Receiver, correlate
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.camunda.inputs import SignalOne
from wakeful.camunda.variable_reader import VariableFilters, head_of, process_variables
from wakeful.core.data import effects
from wakeful.core.data.tokens import wait_id
from wakeful.errors import InvalidArgument, NoReceiver, NotWaiting
from wakeful.reserved_names import is_users
from wakeful.runtime.base import type_info
from wakeful.runtime.step import correlation
from wakeful.runtime.step.submission import Submission
from wakeful.server.audit import note
from wakeful.server.auth import Caller, needs
from wakeful.server.camunda import instances
from wakeful.server.camunda.typed import Variables, equal_to, read, read_all, write_all
from wakeful.server.camunda.wire import Body, Json, JsonResponse, Key, Name, TheDesk, camunda_router, no_content
from wakeful.server.errors import HttpError

router = camunda_router()


class Message(Body):
    unsupported = ("tenantId", "processVariablesToTriggeredScope")
    message_name: Name
    business_key: Key = ""
    process_instance_id: Key = ""
    correlation_keys: Variables = Field(default_factory=dict)
    local_correlation_keys: Variables = Field(default_factory=dict)
    process_variables: Variables = Field(default_factory=dict)
    process_variables_local: Variables = Field(default_factory=dict)
    all: bool = False
    result_enabled: bool = False
    variables_in_result_enabled: bool = False


class Signal(Body):
    unsupported = ("tenantId",)
    name: Name
    execution_id: Key = ""
    variables: Variables = Field(default_factory=dict)


def _tests(keys: Variables) -> VariableFilters:
    return equal_to({name: read(name, typed).value for name, typed in keys.items()})


def _result(desk: ExternalTaskService, receiver: Receiver, with_variables: bool) -> Json:
    head = head_of(desk.store, receiver.instance_id)
    result: Json
    if receiver.token is None:
        result = {"resultType": "ProcessDefinition", "execution": None, "processInstance": instances.describe(head, [])}
    else:
        execution = {"id": wait_id(head.id, receiver.token), "processInstanceId": head.id, "tenantId": None}
        execution_of = {"execution": {**execution, "ended": head.ended_at is not None}, "processInstance": None}
        result = {"resultType": "Execution", **execution_of}
    if with_variables:
        result["variables"] = write_all(process_variables(desk.environment, head.id), deserialize=False)
    return result


@router.post("/message")
@needs(Role.WORKER)
def correlate_message(body: Message, request: Request, desk: TheDesk, caller: Caller) -> Response:
    name = body.message_name
    note(request, target=body.process_instance_id, detail=name)
    if not is_users(name):
        raise NoReceiver(f"the message {name!r} is one of the engine's own")
    if body.variables_in_result_enabled and not body.result_enabled:
        raise InvalidArgument("variablesInResultEnabled needs resultEnabled")
    message = Correlation(
        name, body.process_instance_id or None, body.business_key or None,
        _tests(body.correlation_keys), _tests(body.local_correlation_keys), body.all,
        read_all(body.process_variables), read_all(body.process_variables_local), caller.name,
    )  # fmt: skip
    receivers = correlate(desk.environment, desk.supervisor, message)
    desk.poller.poll_now()
    if len(receivers) == 1:
        note(request, target=receivers[0].instance_id)
    if not body.result_enabled:
        return no_content()
    return JsonResponse([_result(desk, each, body.variables_in_result_enabled) for each in receivers])


@router.post("/signal")
@needs(Role.WORKER)
def throw_signal(body: Signal, request: Request, desk: TheDesk, caller: Caller) -> Response:
    typed, instance_id = read_all(body.variables), body.execution_id.partition("-")[0]
    note(request, target=instance_id, detail=body.name)
    if not is_users(body.name):
        raise InvalidArgument(f"the name {body.name!r} is one of the engine's own")
    if body.execution_id:
        try:
            id = instances.shown_head(desk, instance_id).id
            desk.execute([Submission(SignalOne(body.name, caller.name, typed=typed), id)])
        except NotWaiting as error:
            raise HttpError(404, error.code, str(error)) from error
    elif typed.transient:
        raise InvalidArgument("a transient variable is not supported in a signal without an executionId")
    else:
        signal = effects.Message(effects.BROADCASTS, body.name, typed.values, desk.environment.now(), user=caller.name)
        signal.labels = type_info.encode(typed.lasting_types()) if typed.values else b""
        desk.execute([Submission(correlation.Send(signal), "")])
    return no_content()
