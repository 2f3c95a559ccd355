"""What becomes of each vendor's extension elements and attributes. One that is not listed here gets a warning."""

from wakeful.formats.bpmn.vocabulary import ACTIVITIES, CAMUNDA, DROOLS, EVENTS, LOOPS, NODES, SPIFF, WAKEFUL, ZEEBE

Key = tuple[str, str]

_CALLING = ("serviceTask", "sendTask", "businessRuleTask", "scriptTask")
_SENDING = ("intermediateThrowEvent", "endEvent")
_RECEIVING = ("receiveTask", "messageEventDefinition", *EVENTS)


def _keys(vendor: str, names: str) -> list[Key]:
    return [(vendor, name) for name in names.split()]


def _on(holders: tuple[str, ...], vendor: str, names: str) -> list[tuple[str, Key]]:
    return [(holder, key) for holder in holders for key in _keys(vendor, names)]


READ = frozenset(
    [
        *_on(("process", "sequenceFlow", *NODES), CAMUNDA, "executionListener inputOutput"),
        *_on((*NODES, *LOOPS), CAMUNDA, "async asyncBefore asyncAfter asyncLeave"),
        *_on(("process",), CAMUNDA, "versionTag"),
        *_on(("dataObject",), CAMUNDA, "value"),
        *_on(
            (*_CALLING, "messageEventDefinition"),
            CAMUNDA,
            "class delegateExpression expression resultVariable resultVariableName topic type field connector",
        ),
        *_on((*_CALLING, *_SENDING), CAMUNDA, "errorEventDefinition"),
        *_on(_CALLING, CAMUNDA, "decisionRef mapDecisionResult eventType eventInParameter eventOutParameter"),
        *_on(("serviceTask",), CAMUNDA, "triggerable"),
        *_on(("scriptTask",), CAMUNDA, "resource"),
        *_on(
            ("userTask",),
            CAMUNDA,
            """assignee candidateUsers candidateGroups dueDate followUpDate priority formKey formRef formData
            formProperty taskListener""",
        ),
        *_on(
            ("callActivity",),
            CAMUNDA,
            """in out caseRef calledElementBinding calledElementVersion calledElementVersionTag calledElementType
            businessKey inheritBusinessKey inheritVariables sameDeployment useLocalScopeForOutParameters""",
        ),
        *_on(LOOPS[:1], CAMUNDA, "collection elementVariable elementIndexVariable"),
        *_on(("errorEventDefinition",), CAMUNDA, "errorCodeVariable errorMessageVariable errorVariableName"),
        *_on(("escalationEventDefinition",), CAMUNDA, "escalationCodeVariable"),
        *_on(("conditionalEventDefinition",), CAMUNDA, "variableName variableEvents"),
        *_on(("signalEventDefinition",), CAMUNDA, "in async signalExpression signalName"),
        *_on(("messageEventDefinition",), CAMUNDA, "messageExpression"),
        *_on(("terminateEventDefinition",), CAMUNDA, "terminateAll"),
        *_on(("process", *NODES), ZEEBE, "executionListeners"),
        *_on(("process",), ZEEBE, "versionTag"),
        *_on((*ACTIVITIES, *EVENTS), ZEEBE, "ioMapping"),
        *_on((*_CALLING, *_SENDING), ZEEBE, "taskDefinition taskHeaders script calledDecision"),
        *_on(("userTask",), ZEEBE, "assignmentDefinition formDefinition taskSchedule priorityDefinition taskListeners"),
        *_on(("callActivity",), ZEEBE, "calledElement"),
        *_on(LOOPS[:1], ZEEBE, "loopCharacteristics"),
        *_on(("process", *NODES), DROOLS, "onEntry-script onExit-script"),
        *_on(("task", "manualTask", *_CALLING), DROOLS, "taskName ruleFlowGroup"),
        *_on(("sequenceFlow",), DROOLS, "priority"),
        *_on(("callActivity",), DROOLS, "waitForCompletion"),
        *_on(NODES, SPIFF, "preScript postScript"),
        *_on(_CALLING, SPIFF, "serviceTaskOperator calledDecisionId"),
        *_on(_RECEIVING, SPIFF, "processVariableCorrelation isMatchingCorrelation"),
        *_on(LOOPS, SPIFF, "scriptsOnInstances"),
        *_on(("process",), WAKEFUL, "singleton"),
        *_on(("callActivity",), WAKEFUL, "detached reinvoke resultVariable"),
        *_on(("errorEventDefinition", "escalationEventDefinition"), WAKEFUL, "data"),
    ]
)
"""Each with the BPMN element on which the reader looks for it."""

READ_SOMEWHERE = frozenset(key for _, key in READ)

WITHOUT_BEHAVIOUR = frozenset(
    [
        *_keys(
            CAMUNDA,
            """exclusive jobPriority taskPriority properties historyTimeToLive historyLevel isStartableInTasklist
            formFieldValidation formRefBinding formRefVersion modelerTemplate modelerTemplateVersion
            modelerTemplateIcon autoStoreVariables processInstanceName fallbackToDefaultTenant""",
        ),
        *_keys(ZEEBE, "userTask userTaskForm properties modelerTemplate modelerTemplateVersion modelerTemplateIcon"),
        *_keys(
            DROOLS,
            """packageName version metaData import bgcolor selectable servicetaskinterface servicetaskoperation
            serviceinterface serviceoperation serviceimplementation msgref erefname esccode dockerinfo boundaryca""",
        ),
        *_keys(SPIFF, "properties instructionsForEndUser unitTests"),
    ]
)

UNSUPPORTED = frozenset(
    [
        *_keys(
            CAMUNDA,
            """mapException eventListener eventType skipExpression endDate businessCalendarName variableMappingClass
            variableMappingDelegateExpression idVariableName variableAggregation""",
        ),
        *_keys(ZEEBE, "publishMessage"),
    ]
)
"""Running the model without these would take it another way."""

ADVICE = {
    key: advice
    for advice, keys in {
        "retries are set where the service is bound": _keys(CAMUNDA, "failedJobRetryTimeCycle"),
        "pass that variable to start": _keys(CAMUNDA, "initiator") + _keys(DROOLS, "global"),
        "any program may start the process": _keys(
            CAMUNDA, "candidateStarterUsers candidateStarterGroups potentialStarter"
        ),
        "there are no tenants": _keys(CAMUNDA, "calledElementTenantId decisionRefTenantId caseTenantId"),
        "the bound service is the only version": _keys(
            CAMUNDA, "decisionRefBinding decisionRefVersion decisionRefVersionTag caseBinding caseVersion"
        ),
        "a signal to the instance, or the answer to call.later(), triggers the task": _keys(
            CAMUNDA, "triggerEventType triggerEventCorrelationParameter"
        ),
        "only a flow starts a node": _keys(DROOLS, "adHoc"),
        "a called instance is cancelled with its caller": _keys(DROOLS, "independent"),
        "the variables of a message are merged as they are": _keys(SPIFF, "messageVariable"),
        "the condition is tested whichever variable changes": _keys(ZEEBE, "conditionalFilter"),
    }.items()
    for key in keys
}

FORMS = frozenset([*_keys(CAMUNDA, "formKey formRef formData formProperty"), *_keys(ZEEBE, "formDefinition")])
