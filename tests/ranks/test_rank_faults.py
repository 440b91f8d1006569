"""Ranks that die, runs that are interrupted, and launchers that do not fit."""

import signal

import pytest
from rank_projects import Project, fake_program, left_behind, mpirun

from commands import until
from tensorbaton_conformance.workers import launcher

DYING = """
    @pytest.mark.ranks(2)
    def test_dies(comm):
        note_shared_memory()
        comm.Barrier()
        if comm.rank == int(os.environ["VICTIM"]):
            if os.environ["SIGNAL"] == "0":
                os._exit(0)
            os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        comm.Barrier()

    @pytest.mark.ranks(2)
    def test_after(comm):
        assert comm.allreduce(1) == 2
"""


def test_a_crash_is_one_failure_and_the_run_goes_on(tmp_path):
    mpirun(2)
    run = Project(tmp_path, DYING).run(VICTIM="1", SIGNAL=str(int(signal.SIGABRT)))
    assert (run.status, run.outcome("test_after[2ranks]")) == (1, "passed")
    assert "rank 1 died" in run.text("test_dies[2ranks]")
    assert "in test_dies" in run.text("test_dies[2ranks]")
    assert left_behind(run) == []


@pytest.mark.parametrize(("victim", "number"), [("0", signal.SIGKILL), ("1", 0)])
def test_a_death_under_mpirun_is_reported(tmp_path, victim, number):
    run = Project(tmp_path, DYING).run(under=mpirun(2), VICTIM=victim, SIGNAL=str(int(number)))
    assert run.status != 0
    assert list(run.results) == ["test_dies[2ranks]"]
    assert f"rank {victim} died" in run.text("test_dies[2ranks]")
    assert left_behind(run) == []


WAITING = """
    @pytest.mark.ranks(2)
    def test_waits(comm):
        note_shared_memory()
        note("waiting")
        time.sleep(1000)

    def test_after():
        note("after")
"""


@pytest.mark.parametrize(
    ("launched", "number"), [(False, signal.SIGINT), (False, signal.SIGKILL), (True, signal.SIGTERM)]
)
def test_an_interrupted_run_leaves_nothing(tmp_path, launched, number):
    under = mpirun(2)
    project = Project(tmp_path, WAITING).start(under=under if launched else ())
    try:
        until(lambda: len(project.notes("waiting")) == 2, "both ranks to wait")
    finally:
        project.process.send_signal(number)
        project.wait()
    assert project.status != 0
    assert (project.notes("after"), left_behind(project)) == ([], [])


def test_the_deadline_covers_shutdown(tmp_path):
    source = """
        import atexit

        @pytest.mark.ranks(2, timeout=6000)
        def test_passes(tb_rank):
            if tb_rank.rank == 1:
                atexit.register(time.sleep, 1000)
    """
    run = Project(tmp_path, source).run("--tb-patience=0.05")
    assert run.status == 1
    assert "rank 1 did not shut down" in run.output


def test_a_rank_that_is_slow_to_exit_is_not_killed_by_the_launcher(tmp_path):
    source = """
        import ctypes

        LAST_ACT = ctypes.c_char_p(b"sleep 0.5; echo done >> exit.notes")

        @pytest.mark.ranks(2)
        def test_passes(comm):
            if comm.rank == 1:
                libc = ctypes.CDLL(None)
                libc.__cxa_atexit(libc.system, LAST_ACT, None)
    """
    run = Project(tmp_path, source).run(under=mpirun(2))
    assert (run.status, run.notes("exit")) == (0, ["done"])


ANY_TEST = """
    @pytest.mark.ranks(2)
    def test_sum(comm):
        note("ran")
"""


def test_a_chosen_launcher_of_another_mpi_is_an_error(tmp_path):
    mpirun(2)
    version = "HYDRA build details" if launcher.library_vendor() == launcher.OPEN_MPI else "Open MPI 5"
    program = fake_program(tmp_path, "mpiexec", f"echo {version}")
    run = Project(tmp_path, ANY_TEST).run(f"--tb-mpiexec={program}")
    assert (run.status, run.outcome("test_sum[2ranks]")) == (1, "error")
    assert "wrong MPI launcher" in run.text("test_sum[2ranks]")


def test_a_launcher_that_starts_separate_worlds_is_an_error(tmp_path):
    mpirun(2)
    program = fake_program(tmp_path, "mpiexec", '[ "$1" = -n ] && shift 2 && exec "$@"')
    run = Project(tmp_path, ANY_TEST).run(f"--tb-mpiexec={program}")
    assert "wrong MPI launcher: it started 2 processes, and MPI sees 1" in run.text("test_sum[2ranks]")
    assert run.notes("ran") == []


def test_running_under_a_launcher_of_another_mpi_is_an_error(tmp_path):
    mpirun(2)
    if launcher.library_vendor() == launcher.OPEN_MPI:
        variables = {"PMI_RANK": "0", "PMI_SIZE": "2", "HYDI_CONTROL_FD": "99"}
    else:
        variables = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    run = Project(tmp_path, ANY_TEST).run(**variables)
    assert (run.status, run.notes("ran")) == (pytest.ExitCode.USAGE_ERROR, [])
    assert "wrong MPI launcher: these ranks were started by the mpirun of" in run.output


def test_an_error_inside_pytest_before_the_ranks_meet_is_shown_and_ends_them(tmp_path):
    project = Project(tmp_path, ANY_TEST).write(
        "conftest.py", "def pytest_report_header():\n    raise KeyError('no')"
    )
    run = project.run(under=mpirun(2))
    assert (run.status != 0, run.notes("ran")) == (True, [])
    assert "KeyError: 'no'" in run.output
    assert "cannot reach" not in run.output


def test_a_launcher_run_gives_no_warning(tmp_path):
    run = Project(tmp_path, ANY_TEST).run("-Werror", under=mpirun(2))
    assert (run.status, run.outcome("test_sum[2ranks]")) == (0, "passed")
