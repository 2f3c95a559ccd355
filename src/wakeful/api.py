"""The public names."""

from wakeful.bus.pipelines import pipeline
from wakeful.bus.service_host import ServiceHost
from wakeful.clock import Clock
from wakeful.core.handlers import Context, StateProxy
from wakeful.core.inputs import Outcome
from wakeful.core.state import Status, WaitKind
from wakeful.engine import AsyncEngine, Engine
from wakeful.errors import (
    AmbiguousSignal,
    DeliveryError,
    ExpressionError,
    Fault,
    Finding,
    GiveUp,
    InstanceEnded,
    InvalidArgument,
    InvalidSetting,
    Misuse,
    ModelError,
    NotWaiting,
    OutcomeUnknown,
    Retry,
    StoreError,
    UnknownInstance,
    UnknownJob,
    UnknownProcess,
    UnknownToken,
    UnknownTransition,
    UnreadableState,
    UnstorableValue,
    WaitTimeout,
    WakefulError,
)
from wakeful.failure import Failure
from wakeful.formats.builder import Process, Step
from wakeful.recovery.report import ResumeReport, ReturnCode
from wakeful.runtime.call import Address, Call
from wakeful.runtime.registry import Registry
from wakeful.runtime.views import Definition, HistoryEvent, Incident, Instance, Timer, Wait
from wakeful.settings import Route, Settings

__all__ = [
    "Address",
    "AmbiguousSignal",
    "AsyncEngine",
    "Call",
    "Clock",
    "Context",
    "Definition",
    "DeliveryError",
    "Engine",
    "ExpressionError",
    "Failure",
    "Fault",
    "Finding",
    "GiveUp",
    "HistoryEvent",
    "Incident",
    "Instance",
    "InstanceEnded",
    "InvalidArgument",
    "InvalidSetting",
    "Misuse",
    "ModelError",
    "NotWaiting",
    "Outcome",
    "OutcomeUnknown",
    "Process",
    "Registry",
    "ResumeReport",
    "Retry",
    "ReturnCode",
    "Route",
    "ServiceHost",
    "Settings",
    "StateProxy",
    "Status",
    "Step",
    "StoreError",
    "Timer",
    "UnknownInstance",
    "UnknownJob",
    "UnknownProcess",
    "UnknownToken",
    "UnknownTransition",
    "UnreadableState",
    "UnstorableValue",
    "Wait",
    "WaitKind",
    "WaitTimeout",
    "WakefulError",
    "pipeline",
]
