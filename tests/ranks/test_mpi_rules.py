"""The checker of MPI's rules. Programs that cost new ranks are mostly left to tests/systems/mpi_projects."""

import re

import pytest
from checked_programs import accused, missed, run_programs
from rank_projects import FAILED, Project, mpirun

from tensorbaton_conformance.mpi_rules.calls import BEGUN, COLLECTIVE, Batch, Call, Communicator
from tensorbaton_conformance.mpi_rules.judge import Judge


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    chosen = "test_right or test_wrong or (test_stuck and circle_beside_a_busy_rank)"
    return run_programs(tmp_path_factory.mktemp("programs"), "-k", chosen, "--tb=short")


def test_no_correct_program_is_accused(programs):
    assert accused(programs, "test_right") == {}


def test_each_fault_is_named(programs):
    assert missed(programs, "test_wrong") == {}
    assert programs.status in FAILED


def test_a_deadlock_is_found_while_another_rank_is_busy(programs):
    assert missed(programs, "test_stuck") == {}


def test_the_calls_stand_side_by_side(programs):
    rows = r"rank (\d)  comm.Allreduce\(3 x float64, op=(\w+)\)  \S+collectives.py:\d+: comm.Allreduce\(MPI.IN_PLACE"
    assert set(re.findall(rows, programs.text("test_wrong[sum_meets_max]"))) == {("0", "SUM"), ("1", "MAX")}


AROUND_TESTS = """
    from mpi4py import MPI

    WORLD = MPI.COMM_WORLD
    MADE_ON_IMPORT = WORLD.Dup()

    class Inbox:
        def __init__(self, comm):
            self.comm = comm
            self.request = comm.irecv(tag=5)

        def take(self):
            taken, self.request = self.request.wait(), self.comm.irecv(tag=5)
            return taken

    @pytest.fixture(scope="module")
    def inbox():
        made = Inbox(WORLD.Dup())
        made.comm.send("early", 1 - WORLD.rank, tag=6)
        yield made
        assert made.comm.recv(tag=6) == "early"
        made.request.Cancel()
        made.request.Wait()

    @pytest.mark.parametrize("word", ["first", "second"])
    def test_a_fixture_keeps_a_request_open(inbox, word):
        inbox.comm.send(word, 1 - WORLD.rank, tag=5)
        assert inbox.take() == word

    def test_unmarked():
        MADE_ON_IMPORT.allreduce(1, MPI.MAX if WORLD.rank else MPI.SUM)

    @pytest.mark.ranks(2, check=False)
    def test_unchecked(comm):
        comm.allreduce(1, MPI.MAX if comm.rank else MPI.SUM)

    @pytest.mark.ranks(2)
    @pytest.mark.xfail(strict=True)
    def test_expected(comm):
        comm.allreduce(1, MPI.MAX if comm.rank else MPI.SUM)

    @pytest.mark.ranks(2)
    def test_failure_comes_first(comm):
        comm.isend(1, 1 - comm.rank)
        raise KeyError("its own")

    @pytest.mark.ranks(1)
    def test_too_few_for_the_world():
        WORLD.bcast(1)
"""


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("checked"), AROUND_TESTS).run("--tb-check-mpi", under=mpirun(2))


def test_what_a_fixture_keeps_open_is_no_fault(checked):
    assert {
        checked.outcome(f"test_a_fixture_keeps_a_request_open[{word}]") for word in ("first", "second")
    } == {"passed"}


def test_the_option_checks_unmarked_tests_and_the_marker_can_refuse(checked):
    assert "differ in the reduction (collective 1 on COMM_WORLD.Dup())" in checked.text("test_unmarked")
    assert checked.outcome("test_unchecked[2ranks]") == "passed"


def test_a_broken_rule_meets_an_xfail(checked):
    assert checked.outcome("test_expected[2ranks]") == "skipped"


def test_what_a_failure_leaves_is_not_blamed(checked):
    assert "KeyError: 'its own'" in checked.text("test_failure_comes_first[2ranks]")
    assert "MPI: " not in checked.text("test_failure_comes_first[2ranks]")


def test_a_small_test_that_uses_the_world_is_told_so(checked):
    assert "use comm, not COMM_WORLD" in checked.text("test_too_few_for_the_world[1ranks]")


def test_unbuffered_shows_what_works_only_while_messages_are_small(tmp_path):
    source = """
        from mpi4py import MPI

        def test_both_send_first():
            MPI.COMM_WORLD.send(1, 1 - MPI.COMM_WORLD.rank)
            MPI.COMM_WORLD.recv()
    """
    run = Project(tmp_path, source).run("--tb-unbuffered", under=mpirun(2))
    assert "ranks 0, 1 wait for each other in a circle" in run.text("test_both_send_first")
    assert run.status in FAILED


def test_a_rank_that_comes_after_the_mismatch_is_in_the_report():
    judge, ranks = Judge(3), (0, 1, 2)
    for rank, root in ((1, 0), (2, 2), (0, 0)):
        call = Call(COLLECTIVE, "gather", "key", ("program.py", 1, "", 0), peer=root)
        comm = Communicator("key", "comm", ranks, ranks)
        judge.hear(rank, Batch([comm], [(BEGUN, 1, call, None, False)], None, finished=False))
    assert "ranks 0, 1  comm.gather(root=0)" in judge.text()
