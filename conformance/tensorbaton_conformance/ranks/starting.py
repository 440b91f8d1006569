"""Ranks that the reporter starts itself: forked, as new interpreters, or through mpiexec."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import psutil

from ..harness.processes import ending, fork
from . import launcher, wire
from .crew import SHUTDOWN_SECONDS, CannotStart, Crew
from .member import Member
from .rank import RankJob, Server

ORDERS_VARIABLE = "TENSORBATON_RANK_ORDERS"  # not an argument, which other users could read
_PYTHON = (sys.executable, "-P", "-m", f"{__package__}.worker")


def _ending(code: int) -> str:
    return ending(code) if code < 0 else f"died: it {ending(code)}"


class ForkedCrew(Crew):
    """Copies of this process, good for the one job that they inherit."""

    def __init__(self, size: int, job: RankJob) -> None:
        super().__init__(size)
        self._processes: list[psutil.Process] = []
        door = wire.Door(one_host=True)
        with self.killed_on_error():
            for rank in range(size):
                if not (pid := fork()):
                    try:
                        os.setpgrp()
                        door.socket.close()
                        Server(door.invitation, rank, None).serve(job)
                    finally:
                        os._exit(0)
                self._processes.append(psutil.Process(pid))
            self.admit(door, lambda: any(one.status() == psutil.STATUS_ZOMBIE for one in self._processes))

    def how_it_died(self, member: Member) -> str:
        with contextlib.suppress(psutil.TimeoutExpired):  # it closed its descriptors and lives on
            return _ending(self._processes[member.rank].wait(5) or 0)
        return "died"

    def kill(self) -> None:
        super().kill()
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
                process.wait()


@dataclass(frozen=True)
class Collection:
    """The pytest run in which ranks find their tests: the user's arguments, narrowed to one file."""

    arguments: tuple[str, ...]
    folder: str
    file: str
    show_output: bool


class SpawnedCrew(Crew):
    """New interpreters, started by `mpiexec` if there is one."""

    def __init__(self, size: int, mpiexec: Sequence[str], collection: Collection | None) -> None:
        super().__init__(size)
        self.collection = collection
        self.has_mpi = bool(mpiexec)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        door = wire.Door(one_host=True)
        orders = {
            "invitation": dataclasses.asdict(door.invitation),
            "size": size,
            "path": sys.path,
            "collection": collection and dataclasses.asdict(collection),
        }
        commands = (
            [[*mpiexec, "-n", str(size), *_PYTHON]] if mpiexec else [[*_PYTHON, str(n)] for n in range(size)]
        )
        output = None if collection and collection.show_output else self._log
        with self.killed_on_error():
            for command in commands:
                self._processes.append(
                    subprocess.Popen(
                        command,
                        env={**launcher.environment_without_launcher(), ORDERS_VARIABLE: json.dumps(orders)},
                        cwd=collection.folder if collection else None,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        start_new_session=True,
                    )
                )
            try:
                self.admit(door, lambda: any(process.poll() is not None for process in self._processes))
            except CannotStart as error:
                raise CannotStart(f"{error}{self._output()}") from None

    def _output(self) -> str:
        self._log.seek(0)
        text = self._log.read()[-5000:].decode(errors="replace").strip()
        return f"\nThe ranks and their launcher printed:\n{text}" if text else ""

    def how_it_died(self, member: Member) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            if not self.has_mpi:
                return _ending(self._processes[member.rank].wait(5))
            return f"died, and mpiexec exited with status {self._processes[0].wait(5)}"
        return "died"

    def finish(self, status: int, within: float = SHUTDOWN_SECONDS) -> str:
        if trouble := super().finish(status, within):
            return trouble
        with contextlib.suppress(subprocess.TimeoutExpired):
            if not any(process.wait(within) for process in self._processes):
                return ""
        return f"the ranks did not shut down cleanly{self._output()}"

    def kill(self) -> None:
        started = len(self.members) == self.size
        # Ranks that never connected are known only as the launcher's descendants.
        strays = [] if started else [one for parent in self._processes for one in _descendants(parent.pid)]
        files = {path for stray in strays for path in launcher.mpi_files(stray.pid)}
        super().kill()
        for stray in strays:
            with contextlib.suppress(psutil.NoSuchProcess):
                stray.kill()
        for process in self._processes:
            # A launcher whose ranks are gone removes its own files and exits.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10 if self.has_mpi else 0)
            process.kill()
            process.wait()
        launcher.remove(files)
        self._log.close()


def _descendants(pid: int) -> Iterator[psutil.Process]:
    with contextlib.suppress(psutil.NoSuchProcess):
        yield from psutil.Process(pid).children(recursive=True)
