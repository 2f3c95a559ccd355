"""Reports whatever an element holds that the reader does not turn into behaviour."""

from wakeful.formats.bpmn.vocabulary import (
    BPMN,
    CAMUNDA,
    CONTAINERS,
    DROOLS,
    EVENT_DEFINITIONS,
    EVENTS,
    NODES,
    SPIFF,
    VENDORS,
    ZEEBE,
    is_true,
    parts,
)
from wakeful.formats.markup import Element, attributes_of, namespace_of, split_name, tag_of, text_of
from wakeful.formats.report import Report


def _names(by_vendor: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset((vendor, name) for vendor, names in by_vendor.items() for name in names.split())


# Extension elements and attributes alike. What is in none of these sets gets a warning.
_READ_ELSEWHERE = _names(
    {
        CAMUNDA: """class delegateExpression expression resultVariable resultVariableName topic type field
            inputOutput executionListener errorCodeVariable errorMessageVariable terminateAll""",
        ZEEBE: "taskDefinition taskHeaders",
    }
)
_WITHOUT_BEHAVIOUR = _names(
    {
        CAMUNDA: """async asyncBefore asyncAfter asyncLeave exclusive jobPriority taskPriority properties
            historyTimeToLive historyLevel versionTag isStartableInTasklist formFieldValidation
            modelerTemplate modelerTemplateVersion modelerTemplateIcon""",
        ZEEBE: "userTask properties versionTag modelerTemplate modelerTemplateVersion modelerTemplateIcon",
        DROOLS: "packageName version metaData import bgcolor selectable",
        SPIFF: "properties instructionsForEndUser",
    }
)
_FOR_TASK_LISTS = _names(
    {
        CAMUNDA: """assignee candidateUsers candidateGroups candidateStarterUsers candidateStarterGroups
            potentialStarter dueDate followUpDate priority formKey formRef formRefBinding formRefVersion
            formData formProperty formHandlerClass""",
        ZEEBE: "assignmentDefinition formDefinition userTaskForm taskSchedule priorityDefinition",
    }
)
_UNSUPPORTED = _names(
    {
        CAMUNDA: """connector errorEventDefinition taskListener in out decisionRef mapException eventListener
            eventType eventInParameter eventOutParameter skipExpression triggerable endDate
            businessCalendarName value""",
        ZEEBE: "ioMapping executionListeners taskListeners script calledDecision",
        DROOLS: "onEntry-script onExit-script taskName",
        SPIFF: "preScript postScript serviceTaskOperator",
    }
)
_ADVICE = {
    (CAMUNDA, "failedJobRetryTimeCycle"): "retries are set where the service is bound",
    (CAMUNDA, "initiator"): "pass that variable to start",
}
_TASK_LIST_WARNING = "assignees, due dates and forms have no effect: a signal completes a user task"

_PEOPLE = ("performer", "humanPerformer", "potentialOwner", "resourceRole")
_LOOPS = {
    "multiInstanceLoopCharacteristics": "multi-instance",
    "standardLoopCharacteristics": "a loop marker",
}
_ASSOCIATIONS = ("dataInputAssociation", "dataOutputAssociation")
_DESCRIPTIVE = frozenset(
    """documentation incoming outgoing auditing monitoring categoryValueRef laneSet textAnnotation association
    group dataObjectReference dataStoreReference property ioSpecification ioBinding dataInput dataOutput
    inputSet outputSet rendering supportedInterfaceRef supports correlationSubscription""".split()  # noqa: SIM905
)
_CONTENT = {
    **dict.fromkeys(("process", *CONTAINERS), (*NODES, "sequenceFlow")),
    **dict.fromkeys(EVENTS, (*EVENT_DEFINITIONS, "eventDefinitionRef")),
    "sequenceFlow": ("conditionExpression",),
    "timerEventDefinition": ("timeDate", "timeDuration", "timeCycle"),
}


class Audit:
    def __init__(self, process: Element, report: Report) -> None:
        self._report = report
        # Camunda Modeler adds a placeholder property to give a drawn association a target.
        self._variables = {
            variable.get("id")
            for variable in process.iter(f"{{{BPMN}}}property")
            if variable.get("name") != "__targetRef_placeholder"
        }

    def inspect(self, element: Element) -> None:
        """Looks at the element itself, not at the nodes or event definitions inside it."""
        for qualified, value in attributes_of(element).items():
            namespace, name = split_name(qualified)
            # Attributes of other namespaces are how drawing tools keep their colours and labels.
            if namespace in VENDORS and value.strip() not in ("", "false"):
                self._extension(element, namespace, name)
        if is_true(element.get("isForCompensation")):
            self._report.unsupported(element, "compensation")
        for quantity in ("startQuantity", "completionQuantity"):
            if element.get(quantity, "1").strip() != "1":
                self._report.warning(element, f"{quantity} has no effect")
        for inner in element:
            if namespace_of(inner) != BPMN:
                self._report.warn_once(inner, f"<{tag_of(inner)}> is not BPMN and has no effect")
            elif tag_of(inner) not in _CONTENT.get(tag_of(element), ()):
                self._part(inner, tag_of(element))

    def _part(self, part: Element, holder: str) -> None:
        tag = tag_of(part)
        if tag == "extensionElements":
            for extension in part:
                # Modelling tools leave empty containers behind.
                if len(extension) or extension.keys() or text_of(extension):
                    self._extension(extension, namespace_of(extension), tag_of(extension))
        elif tag in _LOOPS:
            self._report.unsupported(part, _LOOPS[tag])
        elif tag in _ASSOCIATIONS:
            if self._moves_data(part):
                self._report.unsupported(part, "a data association that sets a variable")
        elif tag in _PEOPLE:
            self._report.warn_once(part, _TASK_LIST_WARNING)
        elif tag == "dataObject":
            self.inspect(part)
        elif tag not in _DESCRIPTIVE and (holder, tag) != ("dataObject", "dataState"):
            self._report.error(part, f"<{tag}> is not allowed in <{holder}>")

    def _moves_data(self, association: Element) -> bool:
        if any(len(part) or text_of(part) for part in parts(association, "assignment", "transformation")):
            return True
        return any(text_of(end) in self._variables for end in parts(association, "sourceRef", "targetRef"))

    def _extension(self, at: Element, namespace: str, name: str) -> None:
        key = (VENDORS.get(namespace, ""), name)
        if key in _READ_ELSEWHERE or key in _WITHOUT_BEHAVIOUR:
            return
        prefix = next((prefix for prefix, known in at.nsmap.items() if prefix and known == namespace), key[0])
        if key in _UNSUPPORTED:
            self._report.unsupported(at, f"{prefix}:{name}")
        elif key in _FOR_TASK_LISTS:
            self._report.warn_once(at, _TASK_LIST_WARNING)
        elif key in _ADVICE:
            self._report.warn_once(at, f"{prefix}:{name} has no effect: {_ADVICE[key]}")
        elif namespace in VENDORS:
            self._report.warn_once(at, f"the unknown extension {prefix}:{name} has no effect")
        else:
            self._report.warn_once(at, f"extensions in the namespace {namespace!r} have no effect")
