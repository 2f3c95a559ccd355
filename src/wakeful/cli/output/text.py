"""Lines and tables for people. All text is escaped on its way out, and nothing is wrapped."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import click

# Control characters, line separators, overrides of the writing direction, and undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Styled:
    text: str
    colour: str | None = None
    bold: bool = False
    dim: bool = False


Piece = str | Styled


def escape(text: str) -> str:
    """One line that a terminal shows and does not obey."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*pieces: Piece, err: bool = False) -> None:
    click.echo("".join(map(_render, pieces)), err=err)


def heading(title: str) -> None:
    say()
    say(Styled(title, bold=True))


def header(*titles: str) -> list[Piece]:
    return [Styled(title, bold=True) for title in titles]


def table(rows: Iterable[Sequence[Piece]], indent: str = "  ") -> None:
    from rich.cells import cell_len

    measured = [[(_render(cell), cell_len(escape(_text(cell)))) for cell in row] for row in rows]
    widths = [max(width for _, width in column) for column in zip(*measured, strict=True)]
    for row in measured:
        cells = (text + " " * (widest - width) for (text, width), widest in zip(row, widths, strict=True))
        click.echo((indent + "  ".join(cells)).rstrip())


def say_if_more(has_more: bool, limit: int) -> None:
    if has_more:
        say(f"These are the first {limit:,}. Add a filter, or use --limit 0 for all.", err=True)


def value_text(value: object) -> str:
    from wakeful.json_values import as_json

    return str(value) if isinstance(value, Decimal) else json.dumps(as_json(value), ensure_ascii=False)


def _text(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece.text


def _render(piece: Piece) -> str:
    if isinstance(piece, str) or not piece.text:
        return escape(_text(piece))
    return click.style(escape(piece.text), fg=piece.colour, bold=piece.bold or None, dim=piece.dim or None)
