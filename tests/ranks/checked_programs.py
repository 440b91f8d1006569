"""Runs the programs of `mpi_programs` as rank tests. Only the processes that it starts import them."""

import json
from pathlib import Path

from rank_projects import Project, mpirun

SOURCE = """
    import json
    from mpi_programs import PROGRAMS, collectives, correct, messages, waits

    def cases(wanted):
        chosen = {name: one for name, one in PROGRAMS.items() if wanted(one)}
        Path("says.json").write_text(json.dumps({name: one.says for name, one in PROGRAMS.items()}))
        return [pytest.param(one, id=name, marks=pytest.mark.ranks(one.ranks)) for name, one in chosen.items()]

    @pytest.mark.parametrize("program", cases(lambda one: True))
    def test_right(comm, program):
        program.run(comm, False) if program.says else program.run(comm)

    @pytest.mark.parametrize("program", cases(lambda one: one.says and not one.sticks))
    def test_wrong(comm, program):
        program.run(comm, True)

    @pytest.mark.parametrize("program", cases(lambda one: one.sticks and not one.unbuffered))
    def test_stuck(comm, program):
        program.run(comm, True)

    @pytest.mark.parametrize("program", cases(lambda one: one.unbuffered))
    def test_buffered(comm, program):
        program.run(comm, True)
"""


def run_programs(folder, *arguments, launched=True):
    under = mpirun(3)
    project = Project(folder, SOURCE)
    project.seconds = 900
    return project.run(*arguments, under=under if launched else (), PYTHONPATH=str(Path(__file__).parent))


def accused(run, test):
    """The programs of this test that did not pass, with their reports."""
    return {name: text for name, (outcome, text) in _of(run, test).items() if outcome != "passed"}


def missed(run, test):
    """Those that did not fail with the right words and a source line."""
    says = json.loads((run.folder / "says.json").read_text())
    return {
        name: text
        for name, (outcome, text) in _of(run, test).items()
        if outcome != "failure" or not all(words in text for words in [*says[name], "MPI: ", "mpi_programs/"])
    }


def _of(run, test):
    found = {
        name[len(test) + 1 : -1]: result for name, result in run.results.items() if name.startswith(test)
    }
    assert found
    return found
