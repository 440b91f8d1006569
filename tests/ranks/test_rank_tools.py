"""Fixtures, seeds, Hypothesis, coverage and the debugger, on ranks."""

import re

import pytest
from rank_projects import Project, mpirun

LIBRARY = """
    def share(rank):
        if rank == 0:
            return 10
        return 1
"""
CONFTEST = """
    import random

    def pytest_addoption(parser):
        parser.addoption("--shuffle-seed", type=int, default=random.getrandbits(32))

    def pytest_report_header(config):
        return f"seed {config.option.shuffle_seed}."
"""
SOURCE = """
    import library
    from hypothesis import assume, given, settings, strategies
    from mpi4py import MPI

    @pytest.fixture(scope="module")
    def mesh(session_comm, session_shared_tmp_path):
        note("built", session_comm.size)
        note("lasting", session_shared_tmp_path)
        yield session_comm.Create_cart([session_comm.size])
        note("ended", session_comm.allreduce(1))

    @pytest.mark.ranks(1, 2)
    @pytest.mark.parametrize("turn", "ab")
    def test_mesh(mesh, comm, turn):
        assert mesh.allreduce(1) == comm.size

    @pytest.mark.ranks(2)
    @pytest.mark.parametrize("turn", "ab")
    def test_folder(comm, shared_tmp_path, turn):
        (shared_tmp_path / f"{turn}{comm.rank}").touch()
        comm.Barrier()
        assert sorted(path.name for path in shared_tmp_path.iterdir()) == [f"{turn}0", f"{turn}1"]

    @pytest.mark.ranks(2)
    @pytest.mark.skipif(MPI.COMM_WORLD.size < 2, reason="needs two")
    def test_seed(comm, request):
        note("seed", request.config.option.shuffle_seed)
        assert comm.allreduce(library.share(comm.rank)) == 11

    @pytest.mark.ranks(2)
    @settings(derandomize=False, max_examples=15)
    @given(values=strategies.lists(strategies.integers()), data=strategies.data())
    def test_same_examples(comm, values, data):
        drawn = values, data.draw(strategies.floats(0, 1))
        assert comm.bcast(drawn) == drawn
        assume(comm.rank or len(values) != 1)

    @pytest.mark.ranks(2)
    @settings(derandomize=False)
    @given(n=strategies.integers(0, 10**6))
    def test_shrinks(comm, n):
        assert comm.allreduce(n) == 2 * n
        assert comm.rank == 0 or n < 1000
"""
LATER = """
    from hypothesis import given, strategies

    @pytest.mark.ranks(2)
    @given(n=strategies.integers(0, 10**6))
    def test_example_that_leaves_a_rank_waiting(comm, n):
        assert comm.rank == 0 or n < 1000
        comm.Barrier()
"""


@pytest.fixture(scope="module", params=["pytest", "mpirun"])
def run(request, tmp_path_factory):
    pytest.importorskip("pytest_cov")
    under = mpirun(2)
    project = Project(tmp_path_factory.mktemp("run"), SOURCE).write("conftest.py", CONFTEST)
    project.write("test_later.py", LATER)
    (project.folder / "library.py").write_text(LIBRARY.replace("\n    ", "\n"))
    project.hypothesis = True
    return project.run("--cov=library", under=under if request.param == "mpirun" else ())


def test_only_the_false_properties_fail(run):
    failed = {name for name, (outcome, _) in run.results.items() if outcome != "passed"}
    assert failed == {"test_shrinks[2ranks]", "test_example_that_leaves_a_rank_waiting[2ranks]"}
    assert len(run.results) == 10


def test_a_module_fixture_is_built_once_for_each_size(run):
    assert run.notes("built") == run.notes("ended") == ["1", "2", "2"]
    assert len(set(run.notes("lasting"))) == (1 if "-n" in run.process.args else 2)


def test_the_ranks_use_the_seed_that_is_printed(run):
    assert run.notes("seed") == re.findall(r"seed (\d+)\.", run.output) * 2


def test_every_ranks_lines_are_counted(run):
    assert re.search(r"library.py +4 +0 +100%", run.output)
    assert list(run.folder.glob(".coverage.*")) == []


def test_a_failure_on_one_rank_is_shrunk(run):
    text = run.text("test_shrinks[2ranks]")
    assert "rank 1: assert (1 == 0 or 1000 < 1000)" in text
    assert "FailedElsewhere" not in text


def test_an_example_that_cannot_be_shrunk_is_shown(run):
    assert re.search(r"not shrunk.*: n=\d{4}", run.text("test_example_that_leaves_a_rank_waiting[2ranks]"))


def test_parameters_that_need_the_launcher_are_an_error_without_it(tmp_path):
    source = """
        from mpi4py import MPI

        @pytest.mark.ranks(2)
        @pytest.mark.parametrize("root", range(MPI.COMM_WORLD.size))
        def test_roots(comm, root):
            pass
    """
    mpirun(2)
    run = Project(tmp_path, source).run()
    assert "the ranks collected test_roots[2ranks-0], test_roots[2ranks-1]" in run.text(
        "test_roots[2ranks-0]"
    )


DEBUGGED = """
    @pytest.mark.ranks(2)
    def test_stops(comm):
        mine = comm.rank * 1111
        breakpoint()
        comm.Barrier()

    @pytest.mark.ranks(2)
    def test_fails(comm):
        mine = comm.rank * 2222
        assert comm.rank == 0
"""


def test_the_chosen_rank_has_the_prompt(tmp_path):
    typed = "p mine + 1\ncontinue\np mine + 1\ncontinue\n"
    run = Project(tmp_path, DEBUGGED).run("--pdb", "--tb-debug-rank=1", under=mpirun(2), typed=typed)
    assert re.findall(r"\(Pdb\) (\d+)", run.output) == ["1112", "2223"]
    assert (run.status, run.outcome("test_stops[2ranks]")) == (1, "passed")


def test_without_a_launcher_the_failing_rank_has_the_prompt(tmp_path):
    mpirun(2)
    run = Project(tmp_path, DEBUGGED).run("--pdb", "-k", "fails", typed="p mine + 1\n")
    assert (run.status, re.findall(r"\(Pdb\) (\d+)", run.output)) == (1, ["2223"])
    assert "still running" not in run.output
