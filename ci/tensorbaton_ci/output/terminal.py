"""What the commands print."""

import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from .text import printable

ProgressReport = Callable[[int, int, str], None]
"""Takes how many things are done, how many there are, and what is under way."""


class Terminal(Console):
    """Users' text stays text. In a log or a pipe nothing is folded, so that an id can be searched for."""

    def __init__(self, log_width: int = 200) -> None:
        super().__init__(highlight=False)
        if not self.is_terminal:
            self.width = log_width

    def say(self, line: str, style: str = "") -> None:
        self.print(Text(printable(line), style), soft_wrap=True)

    def failure(self, title: str, detail: str) -> None:
        self.say(title, "bold red")
        self.say(textwrap.indent(detail, "  ") + "\n")


def log(line: str) -> None:
    """A sign of life where there is no bar to give one."""
    if not sys.stderr.isatty():
        print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str) -> Iterator[ProgressReport]:
    """A bar on a terminal, and nothing in a log."""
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
