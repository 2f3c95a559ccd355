"""A refusal in Camunda's shape."""

from collections import defaultdict
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response

from wakeful.errors import InstanceEnded, ModelError
from wakeful.server.camunda.wire import JsonResponse
from wakeful.server.errors import HttpError

UNPARSED = "ENGINE-09005 Could not parse BPMN process."
"""By this beginning the Modeler knows that the model is to blame."""
MAX_QUOTED = 20

_TYPES = {400: "InvalidRequestException", 401: "AuthenticationException", 403: "AuthorizationException"}


def respond(request: Request, refusal: HttpError) -> Response:
    """Camunda knows no conflicts, and forgets an instance at its end."""
    status = refusal.status
    if status == HTTPStatus.CONFLICT:
        status = 404 if isinstance(refusal.error, InstanceEnded) else 400
    body = {"type": _TYPES.get(refusal.status, "RestException"), "message": refusal.message, "code": None}
    if isinstance(refusal.error, ModelError):
        return JsonResponse(body | _parse_failure(refusal.details), status)
    return JsonResponse(body, status, refusal.headers)


def _parse_failure(findings: list[dict[str, Any]]) -> dict[str, Any]:
    details: dict[str, dict[str, list[object]]] = defaultdict(lambda: {"errors": [], "warnings": []})
    lines = []
    for each in findings:
        message, line, element = each["message"], each["line"], each["element"]
        place = {"line": line, "column": 0, "mainElementId": element or None, "elementIds": [element] * bool(element)}
        details[each["file"]][f"{each['severity']}s"].append({"message": message} | place)
        if each["severity"] == "error":
            lines.append(f"* {element}{': ' * bool(element)}{message} | resource {each['file']} | line {line}")
    message = "\n".join((f"{UNPARSED} Errors: ", *lines[:MAX_QUOTED]))
    return {"type": "ParseException", "message": message, "details": dict(details)}
