"""Finds ranks for a job: those that mpirun gave, ones that are still up from the last job, or new ones."""

from dataclasses import dataclass, field

from . import launcher
from .crew import SHUTDOWN_SECONDS, Crew
from .starting import Collection, SpawnedCrew


@dataclass
class Crews:
    mpiexec: str | None = None
    given: Crew | None = None
    replaced_given: bool = False
    _started: list[SpawnedCrew] = field(default_factory=list)

    def get(self, size: int, mpi: bool, collection: Collection | None = None) -> Crew:
        """`size` ranks, or all the given ones. Raises `NoMpi`, `WrongLauncher` or `CannotStart`."""
        if self.given and self.given.usable:
            return self.given
        self.replaced_given = self.given is not None
        for crew in self._started:
            if (crew.size, crew.has_mpi, crew.collection) == (size, mpi, collection):
                return crew
        self._started.append(
            SpawnedCrew(size, launcher.launch_command(self.mpiexec) if mpi else (), collection)
        )
        return self._started[-1]

    def discard(self, crew: Crew) -> None:
        """Ends ranks on which a job has failed. Given ranks cannot be had again, so they stay while they work."""
        if isinstance(crew, SpawnedCrew):
            if crew.usable:
                crew.finish(0, within=5)  # lets fixtures clean up; the job's failure is the news
            crew.kill()
            self._started.remove(crew)
        elif not crew.usable:
            crew.freeze()

    def dismiss(self, within: float = SHUTDOWN_SECONDS) -> str:
        """Ends the ranks started so far. Says what went wrong with their shutdown, if anything."""
        try:
            return "\n\n".join(
                filter(None, (crew.finish(0, within) for crew in self._started if crew.usable))
            )
        finally:
            while self._started:
                self._started.pop().kill()
