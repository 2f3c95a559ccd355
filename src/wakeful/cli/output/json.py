"""The report of a command that was given `--json`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click


def emit(document: object) -> None:
    from wakeful.json_values import as_json

    click.echo(json.dumps(as_json(document), indent=2))


if TYPE_CHECKING:
    from wakeful._exports import HistoryEvent, Instance

_SUMMARY = ("id", "process", "version", "key", "status", "started_at", "ended_at", "parent_id", "root_id")


def summary_document(instance: "Instance") -> dict[str, Any]:
    return {name: getattr(instance, name) for name in _SUMMARY}


def full_document(
    instance: "Instance", history: "list[HistoryEvent] | None" = None, *, tokens: bool = False, tracebacks: bool = False
) -> dict[str, Any]:
    document = summary_document(instance) | {
        "children": instance.children,
        "previous_id": instance.previous_id,
        "next_id": instance.next_id,
        "damage": instance.damage,
        "variables": instance.variables,
        "scopes": instance.scopes,
        "waits": [_fields(wait, omit=None if tokens else "reply_token") for wait in instance.waits],
        "incidents": [_fields(incident, omit=None if tracebacks else "traceback") for incident in instance.incidents],
    }
    return document if history is None else document | {"history": history}


def _fields(record: Any, omit: str | None) -> dict[str, Any]:
    return {name: value for name, value in asdict(record).items() if name != omit}
