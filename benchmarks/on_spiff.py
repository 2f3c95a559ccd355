"""Three service calls on SpiffWorkflow. It has no store, so each step's state is committed to SQLite here.

This is its kindest durable form: the definition is left out of each snapshot, and none is ever read back.
"""

import json
import sqlite3
from contextlib import closing
from itertools import count, pairwise

from places import Place
from timing import rate

NODES = ("start", "first", "second", "third", "end")
_OPERATOR = '<extensionElements><s:serviceTaskOperator id="add" resultVariable="result"/></extensionElements>'
_TASKS = "".join(
    f'<serviceTask id="{id}">{_OPERATOR}<incoming>to_{id}</incoming><outgoing>to_{after}</outgoing></serviceTask>'
    for id, after in pairwise(NODES[1:])
)
_FLOWS = "".join(f'<sequenceFlow id="to_{to}" sourceRef="{id}" targetRef="{to}"/>' for id, to in pairwise(NODES))
BPMN = f"""<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="bench"
    xmlns:s="http://spiffworkflow.org/bpmn/schema/1.0/core"><process id="bench" isExecutable="true">
    <startEvent id="start"><outgoing>to_first</outgoing></startEvent>{_TASKS}
    <endEvent id="end"><incoming>to_end</incoming></endEvent>{_FLOWS}</process></definitions>"""


def in_a_row(way: str, instances: int, place: Place) -> float:
    from SpiffWorkflow import TaskState
    from SpiffWorkflow.bpmn import BpmnWorkflow
    from SpiffWorkflow.bpmn.script_engine import PythonScriptEngine, TaskDataEnvironment
    from SpiffWorkflow.bpmn.serializer import BpmnWorkflowSerializer
    from SpiffWorkflow.bpmn.serializer.default.workflow import WorkflowConverter
    from SpiffWorkflow.spiff.parser import SpiffBpmnParser
    from SpiffWorkflow.spiff.serializer import DEFAULT_CONFIG

    class Services(TaskDataEnvironment):
        def call_service(self, context: dict[str, dict[str, int]], **_: object) -> str:
            return json.dumps({"x": context["result"]["x"] + 1})

    parser, ids = SpiffBpmnParser(), count()
    parser.add_bpmn_str(BPMN)
    definition, scripts = parser.get_spec("bench"), PythonScriptEngine(Services())
    registry = BpmnWorkflowSerializer(BpmnWorkflowSerializer.configure(DEFAULT_CONFIG)).registry
    converter = DEFAULT_CONFIG[BpmnWorkflow](BpmnWorkflow, registry)
    with closing(sqlite3.connect(place.url.removeprefix("sqlite:///"), isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE states (id INTEGER PRIMARY KEY, state)"
        )

        def save(id: int, workflow: BpmnWorkflow) -> None:
            db.execute(
                "REPLACE INTO states VALUES (?, ?)", (id, json.dumps(WorkflowConverter.to_dict(converter, workflow)))
            )

        def run(count: int) -> None:
            for n in range(count):
                id, workflow = next(ids), BpmnWorkflow(definition, script_engine=scripts)
                workflow.get_next_task(state=TaskState.READY).set_data(result={"x": n})
                save(id, workflow)
                while task := workflow.get_next_task(state=TaskState.READY):
                    task.run()
                    if task.task_spec.name in ("first", "second"):
                        save(id, workflow)
                save(id, workflow)  # The third call and the end share a commit, as they do in Wakeful.
                assert workflow.is_completed() and workflow.last_task.data["result"] == {"x": n + 3}

        return rate(run, instances)
