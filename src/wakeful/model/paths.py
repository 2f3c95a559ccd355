"""Paths into variables and messages, as JBossESB's mappings write them."""

import re

from wakeful.model.actions import BODY_CONTENT, Path

ESB_PREFIX = "org.jboss.soa.esb."
FAULT_CODE_ENTRY = f"{ESB_PREFIX}message.fault.code"
FAULT_REASON_ENTRY = f"{ESB_PREFIX}message.fault.reason"
_DEFAULT_ENTRY = f"{ESB_PREFIX}message.defaultEntry"

_STEP = re.compile(
    r"""\.get\(\s*(?: '([^']+)' | "([^"]+)" | (\d+) )\s*\)
      | \.(?:get|is)(?P<getter>[A-Z]\w*)\(\s*\)
      | \.\??(?: '([^']+)' | "([^"]+)" | ([^.\[\]'"(){}+*/?=<>!&|,]+) )
      | \[\s*(?: '([^']+)' | "([^"]+)" | (\d+) )\s*\]""",
    re.VERBOSE,
)
_UNNAMED_PAYLOAD = re.compile(r"\A(?:body|getBody\(\))\.get\(\s*\)")


def parse_path(text: str) -> Path | None:
    """None if it is more than a plain path."""
    steps, position, dotted = [], 0, f".{text}"
    while position < len(dotted):
        step = _STEP.match(dotted, position)
        if step is None:
            return None
        name = next(name for name in step.groups() if name is not None)
        steps.append(_property(name) if step["getter"] else name)
        position = step.end()
    return tuple(steps)


def _property(getter: str) -> str:
    """As JavaBeans name it: `total` for getTotal, but `URL` for getURL."""
    return getter if getter[1:2].isupper() else getter[0].lower() + getter[1:]


def parse_message_path(text: str) -> Path | None:
    # The bus's own entries have dots in their names, and are often written without quotes.
    unquoted = text.removeprefix("body.")
    path = (unquoted,) if unquoted.startswith(ESB_PREFIX) else parse_path(_UNNAMED_PAYLOAD.sub(BODY_CONTENT, text))
    if path is None:
        return None
    if len(path) > 1 and path[0] == "body":
        path = path[1:]
    return (BODY_CONTENT, *path[1:]) if path[0] == _DEFAULT_ENTRY else path
