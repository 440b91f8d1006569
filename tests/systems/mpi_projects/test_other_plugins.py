"""pytest-randomly, and whichever is installed of pytest-mpi and mpi-pytest, which share a package's name."""

import importlib.metadata
import re

import pytest
from rank_projects import Project, mpirun

INSTALLED = {package.name for package in importlib.metadata.distributions()}
WAYS = pytest.mark.parametrize("launched", [False, True], ids=["pytest", "mpirun"])


def run_it(folder, source, launched, *arguments):
    under = mpirun(2)
    return Project(folder, source).run(*arguments, under=under if launched else ())


@WAYS
def test_the_ranks_have_the_printed_seed_and_one_order(tmp_path, launched):
    source = """
        import random

        ON_IMPORT = random.random()

        @pytest.mark.ranks(2)
        @pytest.mark.parametrize("turn", range(6))
        def test_seeded(comm, request, turn):
            note("seed", request.config.option.randomly_seed)
            assert len(set(comm.allgather((turn, ON_IMPORT, random.random())))) == 1
    """
    run = run_it(tmp_path, source, launched)
    assert (run.status, run.notes("seed")) == (0, re.findall(r"--randomly-seed=(\d+)", run.output) * 12)


if "pytest-mpi" in INSTALLED:

    @WAYS
    def test_beside_pytest_mpi(tmp_path, launched):
        source = """
            @pytest.mark.mpi(min_size=2)
            def test_theirs(mpi_tmp_path):
                note("theirs", mpi_tmp_path)

            @pytest.mark.mpi(min_size=2)
            @pytest.mark.ranks(2)
            def test_both(comm):
                note("both", comm.allreduce(1))

            @pytest.mark.mpi_skip
            def test_serial():
                note("both", "serial")
        """
        run = run_it(tmp_path, source, launched, "--with-mpi")
        assert (run.status, run.notes("both")) == (0, ["2", "2"])
        assert (len(run.notes("theirs")), len(set(run.notes("theirs")))) == ((2, 1) if launched else (0, 0))
        assert f"size: {1 + launched}" in run.output

else:

    @WAYS
    def test_beside_mpi_pytest(tmp_path, launched):
        source = """
            from mpi4py import MPI

            @pytest.mark.parallel(2)
            def test_theirs():
                note("theirs", MPI.COMM_WORLD.allreduce(1))

            @pytest.mark.ranks(1, 2)
            def test_ours(comm):
                note("ours", comm.allreduce(1))
        """
        run = run_it(tmp_path, source, launched)
        assert (run.status, run.notes("theirs"), run.notes("ours")) == (0, ["2", "2"], ["1", "2", "2"])
