"""Processes written in Python. They become the same storable model as BPMN and jPDL do."""

from wakeful.formats.builder.names import Bindings
from wakeful.formats.builder.process import Process
from wakeful.formats.builder.step_handle import Step

__all__ = ["Bindings", "Process", "Step"]
