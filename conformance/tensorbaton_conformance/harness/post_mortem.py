"""What a hung or dead check left to be read: its threads' stacks and its output."""

import contextlib
import linecache
import re
import time
from pathlib import Path

import psutil

from tensorbaton._deadline import Deadline

from .trial import STACKS_SIGNAL, Trial

_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_FRAMES_SHOWN = 8
_OUTPUT_BYTES_SHOWN = 2000


def request_stacks(trial: Trial, processes: list[psutil.Process]) -> None:
    """Have each process that can do so write down where its threads are."""
    files = []
    for process in processes:
        if (file := trial.folder / f".stacks-{process.pid}").exists():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.send_signal(STACKS_SIGNAL)
                    files.append(file)
    # A signal handler cannot say when it is done, so wait until the files have stopped growing.
    deadline, sizes = Deadline(3), [0]
    while not deadline.expired():
        time.sleep(0.05)
        before, sizes = sizes, [file.stat().st_size for file in files]
        if all(sizes) and sizes == before:
            return


def last_words(trial: Trial) -> str:
    dumps = [text for file in sorted(trial.folder.glob(".stacks-*")) if (text := file.read_text())]
    parts = [
        (f"Process {number}:\n" if len(dumps) > 1 else "") + _readable(dump)
        for number, dump in enumerate(dumps, 1)
    ]
    if (path := trial.folder / ".output").exists():
        with path.open("rb") as output:
            output.seek(max(0, path.stat().st_size - _OUTPUT_BYTES_SHOWN))
            if text := output.read().decode(errors="replace").strip():
                parts.append(f"Its output ended with:\n{text}")
    return "\n".join(parts)


def _readable(dump: str) -> str:
    """A faulthandler dump with source lines, without the harness's frames, and each place shown once."""
    places: dict[str, int] = {}
    for block in dump.split("\n\n"):
        frames = [
            f'  File "{file}", line {line}, in {name}\n    {linecache.getline(file, int(line)).strip()}\n'
            for file, line, name in _FRAME.findall(block)
            if Path(file).parent != Path(__file__).parent and not file.startswith("<")
            if not name.startswith("_bootstrap")
        ]
        if place := "".join(reversed(frames[:_FRAMES_SHOWN])):
            places[place] = places.get(place, 0) + 1
    return "\n".join(
        f"{'A thread was' if count == 1 else f'{count} threads were'} at:\n{place}"
        for place, count in places.items()
    )
