"""Projects without rank tests must not notice the plugin."""

from rank_projects import Project, mpirun

SOURCE = """
    def test_plain(request):
        note("ran", os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK"))
        assert not {"numpy", "mpi4py", "tensorbaton"} & sys.modules.keys()
        for name in ("comm", "group"):
            with pytest.raises(pytest.FixtureLookupError):
                request.getfixturevalue(name)
"""


def test_under_mpirun_every_rank_runs_them_without_mpi(tmp_path):
    run = Project(tmp_path, SOURCE).run(under=mpirun(2))
    assert (run.status, run.notes("ran")) == (0, ["0", "1"])
    assert run.output.count("test session starts") == run.output.count("1 passed") == 1


def test_a_project_keeps_its_own_marker_and_fixture(tmp_path):
    source = """
        @pytest.fixture
        def comm():
            return "its own"

        @pytest.mark.ranks("high", "low")
        def test_own(comm):
            note("ran", comm)
    """
    project = Project(tmp_path, source)
    (project.folder / "pytest.ini").write_text("[pytest]\nmarkers = ranks: of playing cards\n")
    run = project.run()
    assert (run.status, run.notes("ran")) == (0, ["its own"])
