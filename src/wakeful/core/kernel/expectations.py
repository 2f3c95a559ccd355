"""Refusing a change that rests on values which someone else has changed since they were read."""

from wakeful.core.data.state import Slots
from wakeful.core.kernel import variables
from wakeful.core.kernel.step import Step
from wakeful.errors import Conflict
from wakeful.values import NULL, Encoded, decode_value

_MAX_NAMED = 10


def require_unchanged(step: Step, chain: list[Slots], expected: Encoded, shown: Encoded | None = None) -> None:
    """A variable that is not set counts as null. One may also be expected as a form has it in `shown`."""
    for name, wanted in expected.items():
        data = variables.read(step, chain, name) or NULL
        in_form = (shown or {}).get(name, data)
        if wanted not in (data, in_form) and decode_value(wanted) not in (decode_value(data), decode_value(in_form)):
            raise conflict({name: decode_value(in_form)})


def conflict(present: dict[str, object]) -> Conflict:
    facts = [f"{name!r} is now {_text(value):.80}" for name, value in list(present.items())[:_MAX_NAMED]]
    more = f", and {len(present) - _MAX_NAMED:,} more differ" if len(present) > _MAX_NAMED else ""
    return Conflict(f"the variables have changed meanwhile: {', '.join(facts)}{more}")


def _text(value: object) -> str:
    return "empty" if value is None else repr(value) if isinstance(value, str) else str(value)
