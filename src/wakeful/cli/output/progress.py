"""A progress bar on stderr, drawn only on a terminal and erased when it is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
