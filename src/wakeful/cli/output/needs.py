"""What each process needs from outside, as `check` lists it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import get_args

from wakeful._exports import Registry
from wakeful.cli.output.text import Piece, Styled, say, table
from wakeful.formats import Reading
from wakeful.model.requirements import Kind, Needs, Use, needs_of, uses

MAX_PLACES = 5

_VERBS = {"start": "starts at ", "catch": "caught at ", "throw": "thrown at "}


@dataclass(frozen=True, slots=True)
class Checked:
    name: str
    file: str
    needs: Needs
    unbound: Needs | None
    """None without an app."""
    missing_processes: tuple[str, ...]
    """Those that it calls and that are not among the files. They may be deployed already."""
    uses: list[Use]


def inspect(readings: list[Reading], app: Registry | None) -> list[Checked]:
    present = {reading.model.name for reading in readings}
    processes = []
    for reading in readings:
        found = uses(reading.model)
        needed = needs_of(found)
        called = {use.name for use in found if use.kind == "process" and not use.computed}
        unbound = None if app is None else _unbound(needed, app)
        processes.append(
            Checked(reading.model.name, reading.file, needed, unbound, tuple(sorted(called - present)), found)
        )
    return processes


def _unbound(needed: Needs, app: Registry) -> Needs:
    served = {*app.served(), *app.proxy_names}
    return Needs(
        tuple(name for name in needed.services if name not in served),
        tuple(name for name in needed.handlers if name not in app.handlers),
    )


def show_needs(process: Checked) -> None:
    say(Styled(process.name, bold=True), f"  {process.file}")
    unbound = process.unbound or Needs((), ())
    marks = {("service", name): "unbound" for name in unbound.services}
    marks |= {("handler", name): "unbound" for name in unbound.handlers}
    marks |= {("process", name): "not among the files" for name in process.missing_processes}
    places: dict[tuple[str, str, bool], list[Use]] = defaultdict(list)
    for use in sorted(process.uses, key=lambda use: (get_args(Kind).index(use.kind), use.name)):
        places[use.kind, use.name, use.computed].append(use)
    rows: list[tuple[Piece, ...]] = [
        (kind, name, Styled("computed" if computed else marks.get((kind, name), ""), "yellow"), _where(found))
        for (kind, name, computed), found in places.items()
    ]
    if not any(kind in ("service", "handler") for kind, _, _ in places):
        say("  needs no services or handlers")
    table(rows)


def _where(found: list[Use]) -> Styled:
    places = list(dict.fromkeys(f"{_VERBS.get(use.role, '')}{use.element} (line {use.line})" for use in found))
    more = f" and {len(places) - MAX_PLACES:,} more" if len(places) > MAX_PLACES else ""
    return Styled(", ".join(places[:MAX_PLACES]) + more, dim=True)
