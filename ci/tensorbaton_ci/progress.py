"""Progress on a terminal, and nothing in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .output.text import printable

Report = Callable[[int, int, str], None]
"""Takes how many things are done, how many there are, and what is under way."""


@contextmanager
def progress(title: str) -> Iterator[Report]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[current]}", markup=False),
    )
    # Seldom redrawn, since it shares the cores with what is being timed.
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(printable(title), total=None, current="")
        yield lambda done, total, current: bar.update(task, completed=done, total=total, current=current)
