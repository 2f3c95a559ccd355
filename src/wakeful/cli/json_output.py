"""Strict JSON for any value that the engine can store."""

import dataclasses
import json
import math
from base64 import b64encode
from datetime import date, timedelta
from decimal import Decimal
from uuid import UUID

import click

LONGEST_INTEGER_BITS = 14_000
"""Python's json refuses to write or read a number of more than 4,300 digits."""


def emit(document: object) -> None:
    click.echo(json.dumps(as_json(document), indent=2))


def as_json(value: object) -> object:
    match value:
        case dict():
            return {key: as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case int() if value.bit_length() > LONGEST_INTEGER_BITS:
            return str(Decimal(value))
        case Decimal() | UUID():
            return str(value)
        case date():
            return value.isoformat()
        case timedelta():
            from isodate import duration_isoformat

            return duration_isoformat(value)
        case bytes():
            return b64encode(value).decode()
        case _ if dataclasses.is_dataclass(value):
            return {field.name: as_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case _:
            return value
