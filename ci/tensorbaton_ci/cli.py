"""The `tensorbaton` command."""

import io
import signal
import sys

import typer

from tensorbaton_conformance.workers import unsupported_system

from .commands.bench import bench
from .commands.check import check
from .commands.compare import compare
from .commands.export import export
from .commands.gate import gate
from .commands.record import record
from .commands.report import report
from .commands.run import run
from .commands.sweep import sweep
from .commands.targets import targets
from .output.text import complain

_BROKEN_RUN = 2

app = typer.Typer(
    help="Tells you whether code that passes tensors between threads, processes and ranks is right, "
    "and whether it got slower.",
    epilog="Exit status: 0 all well, 1 something failed or regressed, 2 the run itself is broken, "
    "3 it could not tell.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, check, bench, gate, compare, report, record, export, targets, sweep):
    app.command()(command)


def main() -> None:
    if problem := unsupported_system():
        complain(problem)
        sys.exit(_BROKEN_RUN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that results so far are stored
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (OSError, ValueError) as error:
        complain(error)
        sys.exit(_BROKEN_RUN)
    except Exception:  # a fault of ours must not look like a failed check
        sys.excepthook(*sys.exc_info())
        sys.exit(_BROKEN_RUN)
