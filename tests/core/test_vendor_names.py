"""A vendor's quirk is settled in its reader or its expression dialect, so that the interpreter needs no such name."""

import re
from pathlib import Path

import pytest

from wakeful import core
from wakeful.expressions.vendor_names import OBJECTS

VENDORS = r"(?i:camunda|zeebe|jbpm|jboss|flowable|activiti(?!es))"
# The engines are written in Java, so camel case is the mark of their names.
THEIR_NAMES = r"\b(?!jPDL\b)[a-z]+[A-Z]\w*"
QUOTED_OBJECTS = "|".join(f'"{name}"' for name in OBJECTS.keys() - {"task", "token"})
FORBIDDEN = re.compile(f"{VENDORS}|{THEIR_NAMES}|{QUOTED_OBJECTS}")


@pytest.mark.parametrize("text", ["is_camunda", "ZeebeJob", "jBPM", '"nrOfInstances"', "loopCounter", '"execution"'])
def test_such_names_are_recognised(text):
    assert FORBIDDEN.search(text)


def test_the_interpreter_has_none():
    root = Path(core.__file__).parent
    found = {str(file.relative_to(root)): FORBIDDEN.findall(file.read_text()) for file in root.rglob("*.py")}
    assert "advance.py" in found
    assert {file: names for file, names in found.items() if names} == {}
