"""Launchers with flags, and Slurm's. No Slurm runs here: processes are given the variables that it sets."""

import os
import shlex
import subprocess
import sys

import pytest
from rank_projects import Project, fake_program, mpirun

from tensorbaton_conformance.workers import launcher

ALLOCATION = {
    "SLURM_JOBID": "7",
    "SLURM_JOB_ID": "7",
    "SLURM_NODELIST": "far[1-2].invalid",
    "SLURM_JOB_NODELIST": "far[1-2].invalid",
    "SLURM_NNODES": "2",
    "SLURM_NTASKS": "2",
    "SLURM_TASKS_PER_NODE": "1(x2)",
    "SLURM_JOB_CPUS_PER_NODE": "1(x2)",
    "SLURM_PROCID": "0",
}
STEP = {**ALLOCATION, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
SHELL = {**STEP, "SLURM_STEP_NUM_TASKS": "1"}


@pytest.fixture
def environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "PMI", "OMPI_COMM", "HYDI_", "MPI_LOCAL")):
            monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        pytest.param(ALLOCATION, None, id="batch script"),
        pytest.param(SHELL, None, id="srun --pty"),
        pytest.param({**SHELL, "PMI_RANK": "0", "PMI_SIZE": "1"}, None, id="srun --pty with pmi2"),
        pytest.param({**SHELL, "PMIX_RANK": "0"}, None, id="srun --pty with pmix"),
        pytest.param({**STEP, "PMI_RANK": "1", "PMI_SIZE": "2"}, (None, 1, 2, True), id="pmi2"),
        pytest.param({**STEP, "PMIX_RANK": "1", "SLURM_PROCID": "1"}, (None, 1, 2, True), id="pmix"),
        pytest.param(
            {**STEP, "PMIX_RANK": "0", "SLURM_STEP_NUM_NODES": "2"}, (None, 0, 2, False), id="two nodes"
        ),
        pytest.param(STEP, (launcher.SRUN_WITHOUT_MPI, 0, 2, True), id="plain srun"),
        pytest.param(
            {**SHELL, "PMI_RANK": "0", "PMI_SIZE": "1", "MPI_LOCALNRANKS": "1", "HYDI_CONTROL_FD": "5"},
            (launcher.HYDRA, 0, 1, True),
            id="mpirun -n 1 in the shell",
        ),
    ],
)
def test_what_counts_as_a_launcher(environment, variables, expected):
    environment(variables)
    assert launcher.given_launch() == (expected and launcher.Launch(*expected))


def test_settings_for_mpi_are_kept_and_a_ranks_place_is_not(environment):
    environment({**STEP, "PMIX_RANK": "0", "PMIX_MCA_gds": "hash"})
    kept = launcher.environment_without_launcher().keys()
    assert {"PMIX_MCA_gds", "SLURM_JOB_ID"} <= kept
    assert not {"PMIX_RANK", "SLURM_PROCID", "SLURM_STEP_ID"} & kept


SOURCE = """
    @pytest.mark.ranks(2)
    def test_sum(comm):
        note("sum", f"{comm.allreduce(1)} {os.environ.get('FLAGGED')}")
"""


def test_in_the_shell_of_an_allocation_ranks_start_on_this_host(tmp_path):
    """If mpiexec took its hosts from Slurm, it would run the srun that is first on the path."""
    mpirun(2)
    fake_program(tmp_path, "srun", "exit 1")
    path = f"{tmp_path}:{os.environ['PATH']}"
    run = Project(tmp_path, SOURCE).run(**SHELL, PMI_RANK="0", PMI_SIZE="1", PATH=path)
    assert (run.status, run.notes("sum")) == (0, ["2 None"] * 2)


def test_the_launcher_takes_flags(tmp_path):
    program = mpirun(2)[0]
    flags = "-x 'FLAGGED=a b'" if launcher.library_vendor() == launcher.OPEN_MPI else "-genv FLAGGED 'a b'"
    run = Project(tmp_path, SOURCE).run("--tb-mpiexec", f"{shlex.quote(program)} {flags}")
    assert (run.status, run.notes("sum")) == (0, ["2 a b"] * 2)


def test_srun_starts_ranks_in_the_allocation(tmp_path):
    real = shlex.join(mpirun(2)[:-2])
    script = f'[ "$1" = --mpi=pmi2 ] && shift && FLAGGED=$SLURM_JOB_ID exec env -u SLURM_JOB_ID {real} "$@"'
    srun = fake_program(tmp_path, "srun", script)
    run = Project(tmp_path, SOURCE).run("--tb-mpiexec", f"{srun} --mpi=pmi2", SLURM_JOB_ID="7")
    assert (run.status, run.notes("sum")) == (0, ["2 7"] * 2)
    assert launcher.may_use_other_hosts(f"{srun} --mpi=pmi2")


def test_a_launcher_that_is_no_program_is_named():
    mpirun(2)
    with pytest.raises(launcher.WrongLauncher, match="'no-such-launcher' is not a program"):
        launcher.launch_command("no-such-launcher --flag")


def test_plain_srun_runs_what_needs_no_mpi_and_refuses_the_rest(tmp_path):
    source = """
        def test_unmarked():
            note("ran", os.environ["SLURM_PROCID"])

        @pytest.mark.ranks(2)
        def test_group(group):
            note("ran", f"{group.transport} {group.size}")

        @pytest.mark.ranks(2)
        def test_comm(comm):
            note("ran", "alone")
    """
    mpirun(2)
    srun = fake_program(
        tmp_path, "srun", 'SLURM_PROCID=1 "$@" &\nSLURM_PROCID=0 "$@"; status=$?; wait; exit $status'
    )
    run = Project(tmp_path, source).run(under=[srun], **{**STEP, "SLURM_STEP_ID": str(os.getpid())})
    assert run.notes("ran") == ["0", "1", "shm 2", "shm 2"]
    assert run.status != 0  # MPICH starts alone, and Open MPI aborts
    assert "give srun the --mpi=" in run.output


def test_mpi4py_without_a_library_is_an_import_error():
    pytest.importorskip("mpi4py")
    program = "import tensorbaton as tb\ntry: tb.Group.from_mpi()\nexcept ImportError as error: print(error)"
    environment = {**os.environ, "MPI4PY_LIBMPI": "/nowhere/libmpi.so"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=120)
    assert b"the mpi transport needs an MPI" in done.stdout
