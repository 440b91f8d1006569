"""What a user's rank tests give, under plain pytest, under xdist and under mpirun."""

import re

import pytest
from rank_projects import FAILED, Project, left_behind, mpirun

SOURCE = """
    @pytest.fixture(scope="module")
    def per_process():
        yield
        note("teardown", os.getpid())

    def test_plain(per_process):
        note("plain", "PMI_SIZE" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ)

    @pytest.mark.ranks(2, 3)
    def test_sum(comm, tmp_path, per_process):
        note(f"sum{comm.size}", comm.rank)
        note("used", os.getpid())
        note_shared_memory()
        assert len(set(comm.allgather(tmp_path))) == comm.size
        assert comm.allreduce(1) == comm.size

    @pytest.mark.ranks(3, check=False)
    def test_leaves_a_broadcast(comm):
        if comm.rank == 0:
            comm.bcast("stale")

    @pytest.mark.ranks(3)
    def test_next_broadcast(comm):
        assert comm.bcast("fresh") == "fresh"

    @pytest.mark.ranks(3)
    @pytest.mark.parametrize("fill", [1.0])
    def test_group(group, comm, fill):
        import numpy as np
        warnings.warn("heard on a rank")
        with group.add_segment(1, 4) as segment:
            segment.store(np.full(4, fill * group.rank))
            segment.push()
            assert segment.reduce()[2].tolist() == [1] * 4
        assert group.transport == "mpi"

    @pytest.mark.ranks(3)
    def test_skip(comm):
        pytest.skip("not today")

    @pytest.mark.ranks(3)
    def test_benchmark(comm, benchmark):
        calls = []

        def step():
            calls.append(time.sleep(0.02 if comm.rank == 2 else 0))
            note("wrapped", hasattr(comm.Send, "__wrapped__"))

        benchmark.extra_info["bytes"] = 8
        benchmark(step)
        assert len(set(comm.allgather(len(calls)))) == 1

    @pytest.mark.ranks(3)
    def test_pedantic(comm, benchmark):
        assert benchmark.pedantic(comm.allreduce, (1,), rounds=3, iterations=2) == 3

    @pytest.mark.ranks(3)
    @pytest.mark.xfail(strict=True)
    def test_expected_on_one_rank(comm):
        assert comm.rank != 1

    @pytest.mark.ranks(2)
    def test_one_rank_raises(comm):
        print("words of rank", comm.rank)
        if comm.rank == 1:
            raise KeyError("only here")
        comm.allreduce(1)

    @pytest.mark.ranks(2)
    def test_after_the_failure(comm):
        assert comm.allreduce(100) == 200

    @pytest.mark.ranks(2, timeout=3)
    def test_one_rank_hangs(comm):
        if comm.rank == 1:
            import ctypes
            ctypes.PyDLL(None).system(b"sleep 1000")  # holds the GIL
        comm.Barrier()

    def test_last():
        note("last")
"""
TIMING = ["--benchmark-json=benchmarks.json", "--benchmark-max-time=0.05", "--benchmark-warmup=on"]


@pytest.fixture(scope="module", params=["pytest", "mpirun"])
def run(request, tmp_path_factory):
    under = mpirun(3)
    project = Project(tmp_path_factory.mktemp("run"), SOURCE)
    return project.run(*TIMING, under=under if request.param == "mpirun" else ())


def test_each_test_has_one_outcome_and_one_line(run):
    assert {name: outcome for name, (outcome, _) in run.results.items() if outcome != "passed"} == {
        "test_skip[3ranks]": "skipped",
        "test_expected_on_one_rank[3ranks]": "skipped",
        "test_one_rank_raises[2ranks]": "failure",
        "test_one_rank_hangs[2ranks]": "failure",
    }
    assert len(run.results) == 14
    assert re.findall(r"^test_it.py::(\S+) [A-Z]+", run.output, re.MULTILINE) == list(run.results)
    assert run.output.count("test session starts") == 1
    assert run.status in FAILED


def test_tests_run_on_every_rank(run):
    assert (run.notes("sum2"), run.notes("sum3")) == (["0", "1"], ["0", "1", "2"])
    unmarked = (["True"] * 3, [""] * 3) if "-n" in run.process.args else (["False"], [""])
    assert (run.notes("plain"), run.notes("last")) == unmarked


def test_given_ranks_are_the_ones_used(run):
    under_mpirun = "-n" in run.process.args
    assert len(set(run.notes("used"))) == (3 if under_mpirun else 5)
    assert ("Later tests ran on new ranks" in run.output) == under_mpirun


def test_a_failure_shows_its_rank_traceback_and_the_rank_left_waiting(run):
    text = run.text("test_one_rank_raises[2ranks]")
    assert "rank 1: KeyError: 'only here'" in text
    assert '>           raise KeyError("only here")' in text
    assert "rank 0 was still running after rank 1 had failed" in text
    assert "words of rank 0" in text
    assert "words of rank 1" in run.output


def test_a_hang_shows_where_each_rank_was(run):
    text = run.text("test_one_rank_hangs[2ranks]")
    assert "rank 1 timed out: it was still running after 3 s" in text
    assert len(set(re.findall(r"line (\d+), in test_one_rank_hangs", text))) == 2


def test_warnings_reach_the_summary_once(run):
    assert run.output.count("UserWarning: heard on a rank") == 1


def test_benchmarks_have_the_slowest_ranks_time(run):
    calibrated, pedantic = run.benchmarks().values()
    assert calibrated["fullname"] == "test_it.py::test_benchmark[3ranks]"
    assert calibrated["stats"]["min"] >= 0.02
    assert calibrated["extra_info"].keys() == {"bytes", "ranks", "oversubscribed"}
    assert (calibrated["extra_info"]["bytes"], calibrated["extra_info"]["ranks"]) == (8, 3)
    assert (pedantic["stats"]["rounds"], pedantic["stats"]["iterations"]) == (3, 2)


def test_the_checker_is_off_while_a_benchmark_is_timed(run):
    assert run.notes("wrapped").count("True") == 3  # each rank's last call gives the result, and is not timed
    assert run.notes("wrapped").count("False") >= 15


def test_no_shared_memory_is_left(run):
    assert run.notes("shm")
    assert left_behind(run) == []


PASSING = """
    from mpi4py import MPI

    def test_plain():
        note("plain", MPI.COMM_WORLD.allreduce(1))

    @pytest.fixture(scope="session")
    def lasting():
        yield
        note("teardown")

    @pytest.mark.ranks(2)
    def test_sum(comm, lasting):
        note("sum", comm.allreduce(1))

    @pytest.mark.ranks(64)
    def test_too_many(comm):
        pass
"""


def test_xdist_starts_ranks(tmp_path):
    mpirun(2)
    run = Project(tmp_path, PASSING).run("-n", "2", "-m", "ranks", "-k", "not many")
    assert (run.status, list(run.results)) == (0, ["test_sum[2ranks]"])
    assert (run.notes("sum"), run.notes("teardown")) == (["2", "2"], ["", ""])


def test_mpirun_with_xdist_and_mpi_imported_at_collection(tmp_path):
    run = Project(tmp_path, PASSING).run("-n", "2", under=mpirun(2))
    assert run.status == 0
    assert (run.notes("plain"), run.notes("sum"), run.notes("teardown")) == (["2", "2"], ["2", "2"], ["", ""])
    assert "needs 64 ranks, and mpirun started 2" in run.text("test_too_many[64ranks]")


def test_a_group_needs_no_mpi(tmp_path):
    source = """
        @pytest.mark.ranks(2)
        def test_group(group):
            group.barrier()
            note("transport", group.transport)

        @pytest.mark.ranks(2)
        def test_comm(comm):
            pass

        @pytest.mark.ranks(0)
        def test_no_ranks(group):
            pass

        @pytest.mark.ranks(2, timout=3)
        def test_misspelt(group):
            pass

        @pytest.mark.ranks(2)
        def test_subtests(tb_rank, subtests):
            with subtests.test():
                assert tb_rank.rank == 0

        def test_unmarked(group):
            pass
    """
    run = Project(tmp_path, source).run(MPI4PY_LIBMPI="/nowhere/libmpi.so")
    assert run.notes("transport") == ["shm", "shm"]
    assert run.outcome("test_comm[2ranks]") == "skipped"
    assert "needs MPI" in run.text("test_comm[2ranks]")
    if pytest.version_tuple >= (9,):  # which brought the fixture
        assert "rank 1: assert 1 == 0" in run.text("test_subtests[2ranks]")
    assert "takes rank counts" in run.text("test_no_ranks")
    assert "not timout=" in run.text("test_misspelt")
    assert "for tests marked like" in run.text("test_unmarked")
