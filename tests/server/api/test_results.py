"""How a response is derived from a result type."""

from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
from server.api.helpers import operations
from support import calling, token_of

from wakeful import Page
from wakeful.access import Role, User
from wakeful.server.api import document
from wakeful.server.api.results import schema_of


@dataclass
class Parcel:
    """On its way."""

    contents: dict[str, Any]
    late_by: timedelta | None
    """None if it is on time, and None before it leaves."""
    stops: tuple[str, ...] = ("Oslo",)
    reply_token: str | None = None
    _route: object = field(default_factory=object)


@dataclass
class Ambiguous:
    first: dict[str, Any]
    second: Any


def test_a_schema_has_the_public_fields_with_their_docstrings():
    schema = schema_of(Parcel).model_json_schema()
    assert schema["required"] == ["contents", "types", "late_by", "stops", "reply_token"]
    assert schema["description"] == "On its way."
    described = schema["properties"]["late_by"]["description"]
    assert described == "Null if it is on time, and null before it leaves. In seconds."


@pytest.mark.parametrize("role", [Role.VIEWER, Role.WORKER])
def test_nested_results_are_converted_for_their_caller(engine, role):
    engine.deploy(calling("pay"))
    token, caller = token_of(engine, engine.start("p")), User("ada", role, False, datetime.now(UTC))
    page = Page([Parcel({"sum": Decimal("1.10"), "to": token}, timedelta(minutes=1), reply_token=token)], None)
    (sent,) = schema_of(Page[Parcel]).model_validate(page, context=caller).model_dump()["items"]
    assert sent == {
        "contents": {"sum": "1.10", "to": "***" if role is Role.VIEWER else token},
        "types": {"/sum": "decimal"},
        "late_by": 60,
        "stops": ["Oslo"],
        "reply_token": None if role is Role.VIEWER else token,
    }


def test_two_fields_of_values_cannot_share_their_types():
    with pytest.raises(TypeError, match="first, second in Ambiguous"):
        schema_of(Ambiguous)


@pytest.mark.parametrize("annotation", [dict[str, Any] | None, list[Any], object, bytes], ids=str)
def test_users_values_cannot_be_sent_unconverted(annotation):
    with pytest.raises(TypeError, match="reply tokens"):
        schema_of(make_dataclass("Loose", [("contents", annotation)]))


def test_no_field_or_parameter_comes_or_goes_unnoticed():
    """A new field of a result type is sent to viewers too. If it may be, add it to the file; else omit it."""
    schemas = document()["components"]["schemas"]
    names = {name: each.get("properties", each.get("enum")) for name, each in schemas.items()}
    for method, path, operation in operations():
        names[f"{method.upper()} {path}"] = [each["name"] for each in operation.get("parameters", ())]
    found = {" ".join([f"{name}:", *sorted(map(str, own))]) for name, own in names.items()}
    assert found == set(Path(__file__).with_name("fields.txt").read_text().splitlines())


def test_only_a_new_api_token_has_a_secret():
    schemas = document()["components"]["schemas"].items()
    holding = {name for name, each in schemas if {"secret", "password", "digest"} & each.get("properties", {}).keys()}
    assert holding == {"IssuedToken", "NewUser", "UserChange"}
