"""The engine's log, on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wakeful.errors import InvalidSetting

log = logging.getLogger("wakeful")


def _or_setting(context: click.Context, _: click.Parameter, given: str | None) -> str:
    from wakeful.settings import load_settings

    try:
        return given or load_settings().log_format
    except InvalidSetting:
        return "text"  # The command reports it when it reads the settings, unless one of its flags overrides it.


with_log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    callback=_or_setting,
    help="Lines for people, or a JSON object on each line.  [default: text]",
)


@contextmanager
def logging_to_stderr(level: int, format: str = "text") -> Iterator[None]:
    """The warnings of other loggers take the same form, unless the app has given them a handler."""
    from wakeful.cli.log_lines import JsonLines, TextLines

    handler, for_others = logging.StreamHandler(), logging.StreamHandler()
    for each in (handler, for_others):
        each.setFormatter(JsonLines() if format == "json" else TextLines())
    for_others.setLevel(logging.WARNING)
    level_before, propagated, last_resort = log.level, log.propagate, logging.lastResort
    log.addHandler(handler)
    log.setLevel(level)
    # An app that calls logging.basicConfig would otherwise show each line again.
    log.propagate, logging.lastResort = False, for_others
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level_before)
        log.propagate, logging.lastResort = propagated, last_resort
