"""A model, an app, and ways to run the command and read what it says."""

import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from click.testing import CliRunner, Result

from wakeful.cli import main

Spawn = Callable[..., subprocess.Popen[str]]

NO_SUCH_ID = "0" * 26

ORDER = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">
<process id="order">
<startEvent id="placed"/>
<sequenceFlow id="f1" sourceRef="placed" targetRef="charge"/>
<serviceTask id="charge"/>
<sequenceFlow id="f2" sourceRef="charge" targetRef="approve"/>
<userTask id="approve"/>
<sequenceFlow id="f3" sourceRef="approve" targetRef="done"/>
<endEvent id="done"/>
<boundaryEvent id="late" attachedToRef="approve">
<timerEventDefinition><timeDuration>P2D</timeDuration></timerEventDefinition>
</boundaryEvent>
</process>
</definitions>
"""
BROKEN = ORDER.replace('id="order"', 'id="broken"').replace('targetRef="done"', 'targetRef="nowhere"')
DOUBTFUL = ORDER.replace("</process>", '<task id="island"/>\n</process>')

APP = """from pathlib import Path
from wakeful import Registry

registry = Registry()

@registry.service("charge", retries=0)
def charge(call):
    if Path("outage").exists():
        raise ConnectionError(Path("outage").read_text())
    return {"receipt": "r-1"}
"""


def jpdl(name: str, body: str) -> str:
    """Starts at the node `a`, and has the end state `end`."""
    return (
        f'<process-definition name="{name}"><start-state name="start"><transition to="a"/></start-state>'
        f'{body}<end-state name="end"/></process-definition>'
    )


def wakeful(*arguments: str, status: int = 0, **options: Any) -> Result:
    modules = set(sys.modules)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    # Each real command imports its app anew.
    for name in set(sys.modules) - modules:
        if str(Path.cwd()) in repr(sys.modules[name]):
            del sys.modules[name]
    assert result.exit_code == status, result.output
    return result


def document(*arguments: str, **options: Any) -> Any:
    def refuse(constant: str) -> None:
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(wakeful(*arguments, "--json", **options).stdout, parse_constant=refuse)


def refusal(*arguments: str, status: int = 1, **options: Any) -> str:
    """The one line that a refused command writes."""
    result = wakeful(*arguments, status=status, **options)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def hinted(result: Result) -> list[list[str]]:
    """The arguments of each command that the output suggests."""
    return [shlex.split(line)[1:] for line in result.stdout.splitlines() if line.startswith("    wakeful ")]


def waiting_order(*arguments: str) -> str:
    return document("run", "order.bpmn", "--app", "shop.py", *arguments)["id"]


def suspended_order(cause: str = "no route") -> str:
    Path("outage").write_text(cause)
    id = document("run", "order.bpmn", "--app", "shop.py", status=3)["id"]
    Path("outage").unlink()
    return id


def databases() -> list[str]:
    return sorted(path.name for path in Path().glob("*.db"))


def read_until(process: subprocess.Popen[str], text: str) -> None:
    assert process.stderr
    assert any(text in line for line in process.stderr), f"the command ended without saying {text!r}"
