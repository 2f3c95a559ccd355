"""Reports a mistake at the line of the user's code that made it."""

import inspect
from typing import NamedTuple

from wakeful.errors import Finding, ModelError


class Place(NamedTuple):
    """For messages only. In the model it would make a new version whenever the code moves."""

    file: str
    line: int

    def finding(self, message: str, element: str = "") -> Finding:
        return Finding("error", message, self.file, self.line, element)


def caller() -> Place:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place("", 0)


def mistake(message: str, element: str = "") -> ModelError:
    return ModelError([caller().finding(message, element)])
