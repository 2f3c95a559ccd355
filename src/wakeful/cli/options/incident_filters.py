"""The options that choose among incidents, and lengths of time as operators type them."""

import re
from datetime import timedelta
from functools import wraps
from typing import Any

import click

from wakeful.cli.options.common import Command

_UNITS = {"": "seconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def spelled_out(text: str | None) -> str | None:
    """`90` and `10m` in words. Any other text stays as it is."""
    short = re.fullmatch(r"([0-9.]+)([smhdw]?)", (text or "").strip())
    return f"{short[1]} {_UNITS[short[2]]}" if short else text


class Time(click.ParamType):  # type: ignore[type-arg]  # It is generic only in the newest click.
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        from wakeful.errors import ExpressionError
        from wakeful.expressions.time.durations import parse_duration

        try:
            duration = parse_duration(spelled_out(str(value)))
        except ExpressionError:
            self.fail(f"{value!r:.80} is no length of time such as 90, 10m, 2h, 3d or PT2H", param, ctx)
        if duration.months or duration.business:
            self.fail("give it in weeks or smaller units", param, ctx)
        return duration.delta


_OPTIONS = {
    "process": click.option("--process", metavar="NAME", multiple=True, help="Only in this process, or called by it."),
    "version": click.option("--version", metavar="N", type=click.IntRange(1), help="Only in this version."),
    "element": click.option("--element", metavar="ID", multiple=True, help="Only failures at this element."),
    "service": click.option("--service", metavar="NAME", multiple=True, help="Only failed calls of this service."),
    "cause": click.option("--cause", metavar="CAUSE", multiple=True, help="A cause's id, or a part of its text."),
    "older_than": click.option("--older-than", type=Time(), help="Only failures at least so old, such as 2h."),
    "newer_than": click.option("--newer-than", type=Time(), help="Only failures at most so old."),
}


def with_filters(command: Command) -> Command:
    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        command(filters={name: value for name, value in given.items() if value not in (None, ())}, **arguments)

    for option in reversed(_OPTIONS.values()):
        option(with_flags)
    return with_flags


def as_flags(filters: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={f'{each.total_seconds():.0f}' if isinstance(each, timedelta) else each}"
        for name, value in filters.items()
        for each in (value if isinstance(value, tuple) else [value])
    ]
