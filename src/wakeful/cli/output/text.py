"""Lines and tables for people. All text is escaped on its way out, and nothing is wrapped."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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


BAR_WIDTH = 40


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function of (done, total), where the total may be unknown."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda done, total: None  # Before Rich 14.3, even a disabled bar writes an empty line.
        return
    columns = (
        TextColumn(label),
        BarColumn(BAR_WIDTH, complete_style="cyan", finished_style="cyan"),
        MofNCompleteColumn(),
    )
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
