"""Tests that were written for `mpirun pytest` keep their meaning."""

import re

import pytest
from rank_projects import Project, mpirun

CONFTEST = """
    from mpi4py import MPI

    assert MPI.COMM_WORLD.size == 2
    os.register_at_fork(before=lambda: note("forked"))

    def pytest_addoption(parser):
        parser.addoption("--flavour")
        parser.addini("spice", "")

    def pytest_report_header(config):
        return f"flavour: {config.option.flavour}"

    def pytest_sessionfinish():
        note("finished", MPI.COMM_WORLD.allreduce(1))

    def pytest_terminal_summary(terminalreporter):
        terminalreporter.line("the project's last word")

    @pytest.fixture(scope="session", autouse=True)
    def together():
        MPI.COMM_WORLD.Barrier()
        yield
        MPI.COMM_WORLD.Barrier()
"""
SOURCE = """
    import subprocess
    from mpi4py import MPI

    ON_IMPORT = MPI.COMM_WORLD

    def pass_on(value, comm=MPI.COMM_WORLD):
        comm.send(value, dest=1)

    @pytest.mark.ranks(1)
    def test_once():
        note("once")

    def test_fails_on_rank_one():
        assert ON_IMPORT.rank == 0

    @pytest.mark.skipif(MPI.COMM_WORLD.size < 2, reason="needs two")
    @pytest.mark.parametrize("given", [MPI.COMM_WORLD], ids=["world"])
    @pytest.mark.parametrize("marked", [False, pytest.param(True, marks=pytest.mark.ranks(2))])
    def test_one_world(given, marked):
        assert given is ON_IMPORT is MPI.COMM_WORLD
        pass_on(7) if given.rank == 0 else note("received", MPI.COMM_WORLD.recv(source=0))

    @pytest.mark.parametrize("root", range(ON_IMPORT.size))
    def test_each_root(root):
        assert ON_IMPORT.bcast(ON_IMPORT.rank, root) == root

    @pytest.mark.skipif(ON_IMPORT.rank == 0, reason="not here")
    @pytest.mark.parametrize("fine", [True, False])
    def test_only_on_rank_one(fine):
        assert fine

    @pytest.mark.parametrize("value", [ON_IMPORT.rank], ids=["own"])
    def test_unlike_values(value):
        note("unlike")

    @pytest.mark.parametrize("word", ["ab"[ON_IMPORT.rank]])
    def test_unlike_ids(word):
        note("unlike")

    if ON_IMPORT.rank == 1:
        def test_unknown_to_rank_zero():
            note("unlike")

    def test_starts_pytest(tmp_path):
        if ON_IMPORT.rank == 0:
            (tmp_path / "pytest.ini").touch()
            (tmp_path / "test_inner.py").write_text("def test_inner(): pass")
            subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, check=True)

    def test_leaves_a_broadcast():
        note("first", os.getpid())
        assert ON_IMPORT.rank == 0
        ON_IMPORT.bcast("stale")

    def test_next_broadcast():
        assert ON_IMPORT.bcast("fresh") == "fresh"

    def test_leaves_a_rank_waiting():
        assert ON_IMPORT.rank == 0
        ON_IMPORT.Barrier()

    def test_last():
        note("last", ON_IMPORT.allreduce(1))
"""


def project_in(folder):
    project = Project(folder, SOURCE).write("conftest.py", CONFTEST)
    (project.folder / "pytest.ini").write_text("[pytest]\nspice = salt\naddopts = --strict-config\n")
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return project_in(tmp_path_factory.mktemp("run")).run("--flavour", "lime", under=mpirun(2))


def test_each_has_one_outcome_and_one_line(run):
    assert {name: outcome for name, (outcome, _) in run.results.items() if outcome != "passed"} == {
        "test_fails_on_rank_one": "failure",
        "test_only_on_rank_one[False]": "failure",
        "test_unlike_values[own]": "error",
        "test_unlike_ids[a]": "error",
        "test_unknown_to_rank_zero": "error",
        "test_leaves_a_broadcast": "failure",
        "test_leaves_a_rank_waiting": "failure",
    }
    assert re.findall(r"^test_it.py::(\S+) [A-Z]+", run.output, re.M) == list(run.results)
    assert (len(run.results), run.output.count("test session starts")) == (16, 1)
    assert run.status == 1
    assert "collected 16 items" in run.output
    assert "rank 1: assert 1 == 0" in run.text("test_fails_on_rank_one")


def test_ranks_one_runs_once_and_the_others_everywhere(run):
    assert (run.notes("once"), run.notes("received"), run.notes("last")) == ([""], ["7", "7"], ["2", "2"])


def test_ranks_that_differ_in_their_parameters_are_told_so(run):
    assert "The parameter value of test_unlike_values[own] differs" in run.text("test_unlike_values[own]")
    assert "rank 1 did not collect test_unlike_ids[a], but test_unlike_ids[b]" in run.text(
        "test_unlike_ids[a]"
    )
    assert run.notes("unlike") == []


def test_the_conftest_runs_on_the_ranks_and_nothing_forks(run):
    assert (run.notes("finished"), run.notes("forked")) == (["2", "2"], [])
    assert run.output.count("flavour: lime") == run.output.count("the project's last word") == 1


def test_parameters_may_differ_where_that_is_meant(tmp_path):
    run = project_in(tmp_path).run("--tb-differing-parameters", "-k", "unlike", under=mpirun(2))
    assert (run.status, run.notes("unlike")) == (0, [""] * 4)
    assert "13 deselected" in run.output


def test_a_file_that_one_rank_cannot_import_stops_the_run(tmp_path):
    source = """
        assert (os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"]) == "0", "no such thing here"

        def test_it():
            note("ran")
    """
    run = Project(tmp_path, source).run(under=mpirun(2))
    assert (run.status, run.notes("ran")) == (pytest.ExitCode.INTERRUPTED, [])
    assert "rank 1: " in run.output
    assert "no such thing here" in run.output


STARTS_MPI = """
    import mpi4py

    mpi4py.rc.initialize = False
    from mpi4py import MPI

    @pytest.fixture(scope="session", autouse=True)
    def mpi():
        assert not MPI.Is_initialized()
        MPI.Init()
        yield
        MPI.Finalize()

    def test_unmarked():
        note("sum", MPI.COMM_WORLD.allreduce(1))

    @pytest.mark.ranks(2)
    def test_marked(comm):
        note("sum", comm.allreduce(1))
"""


@pytest.mark.parametrize("launched", [False, True])
def test_a_project_may_start_mpi_itself(tmp_path, launched):
    under = mpirun(2)
    project = Project(tmp_path, STARTS_MPI)
    run = project.run(under=under) if launched else project.run("-m", "ranks")
    assert (run.status, run.notes("sum")) == (0, ["2"] * (4 if launched else 2))


def test_the_kits_checks_and_a_once_test_run_once(tmp_path):
    source = """
        from tensorbaton_conformance.test_checks import pytest_generate_tests as checks, pytestmark, test_check

        def pytest_generate_tests(metafunc):
            if "check" in metafunc.fixturenames:
                checks(metafunc)

        def test_once(from_conftest):
            note("once", "PMI_RANK" in os.environ or "OMPI_COMM_WORLD_RANK" in os.environ)
    """
    project = Project(tmp_path, source).write("conftest.py", "@pytest.fixture\ndef from_conftest(): pass")
    run = project.run("--tb-only=segments.one-round", "--tb-require=mpi", under=mpirun(2))
    assert (run.status, run.notes("once")) == (0, ["False"])
    assert run.outcome("test_check[segments.one-round]") == "passed"
