from decimal import Decimal
from pathlib import Path

import pytest
from cli.support import databases, document, refusal, wakeful

from wakeful import Engine


def stored(*arguments, **options):
    id = document("run", "order.bpmn", *arguments, **options)["id"]
    with Engine() as engine:
        return engine.instance(id).variables


def test_a_value_is_json_unless_that_would_lose_something():
    expected = {
        "250": 250,
        "-3": -3,
        "1234567890123456789012345678901": 1234567890123456789012345678901,
        "19.99": 19.99,
        "1.10": Decimal("1.10"),
        "0.1234567890123456789": Decimal("0.1234567890123456789"),
        "true": True,
        "null": None,
        '"250"': "250",
        '{"a": [1e5, 1.10, 1e400]}': {"a": [100000.0, 1.1, Decimal("1e400")]},
    } | {text: text for text in ("007", "1e5", "NaN", "-Infinity", "-0", "True", "", " 5", "a=b", "٣", "Zoë")}
    variables = stored(*(f"--var=v{n}={text}" for n, text in enumerate(expected)))
    # repr tells 1 from True, and a float from a Decimal.
    assert repr(list(variables.values())) == repr(list(expected.values()))


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("total", "NAME=VALUE"),
        ("=1", "NAME=VALUE"),
        ("x={'a': 1}", "--var x is not valid JSON"),
        ("x=[1,", "--var x is not valid JSON"),
        ('x="open', "--var x is not valid JSON"),
        ("x=[NaN]", "NaN is not a JSON value"),
        ('x={"a": 1, "a": 2}', "'a' appears twice"),
        ("x=[1e99999999999999999999]", "exponent is too large"),
        ("x=\udcff", "not valid Unicode"),
        pytest.param("x=" + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("x=" + "9" * 5_000, "4300 digits", id="long"),
    ],
)
def test_a_bad_value_is_refused(pair, cause):
    assert cause in refusal("run", "order.bpmn", "--var", pair)
    assert databases() == []


def test_a_name_is_given_once():
    assert "given twice" in refusal("run", "order.bpmn", "--var", "x=1", "--var", "x=2")


def test_var_overrides_vars():
    Path("vars.json").write_text('{"a": 1, "b": 2}', encoding="utf-8-sig")
    assert stored("--vars", "vars.json", "--var", "b=3") == {"a": 1, "b": 3}
    assert stored("--vars", "-", input='{"c": null}') == {"c": None}


def test_vars_must_be_a_readable_object():
    wakeful("deploy", "order.bpmn")
    assert "must hold a JSON object" in refusal("start", "order", "--vars", "-", input="[1]")
    assert "is not valid JSON" in refusal("start", "order", "--vars", "-", input="")
    assert "nope.json cannot be read" in refusal("start", "order", "--vars", "nope.json")
    assert document("list") == []
