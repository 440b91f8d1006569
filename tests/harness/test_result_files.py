"""A result file is of this run, holds its failures, and takes the place of nobody else's file."""

import json
import subprocess
import xml.etree.ElementTree as ET

import pytest

from commands import TENSORBATON, tensorbaton, write_queue, write_scopes

ONE = {"check": "scopes.nesting", "bench": "scopes.name"}
FRONTS = pytest.mark.parametrize("front", [[], ["--", "-q"]], ids=["alone", "through pytest"])


@FRONTS
@pytest.mark.parametrize("command", ONE)
def test_the_file_of_an_earlier_run_does_not_outlast_a_broken_one(tmp_path, command, front):
    arguments = command, "--impl", "mine.py", "--only", ONE[command], "--json", "out.json", *front
    write_scopes(tmp_path)
    assert tensorbaton(tmp_path, *arguments).status == 0
    assert (tmp_path / "out.json").exists()
    write_scopes(tmp_path, "import nothing_of_that_name")
    assert tensorbaton(tmp_path, *arguments).status == 2
    if command == "check":
        assert "does not import" in json.loads((tmp_path / "out.json").read_text())["error"]
    else:
        assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "check --json index.html",
        "bench --json index.html",
        "bench --against reference --markdown index.html",
        "compare a.json b.json --junit index.html",
        "export a.json --bencher-v1 index.html",
        "report a.json --out .",
        "run --out .",
    ],
)
def test_someone_elses_file_is_not_overwritten(tmp_path, arguments):
    (tmp_path / "index.html").write_text("mine")
    ran = tensorbaton(tmp_path, *arguments.split())
    assert (ran.status, (tmp_path / "index.html").read_text()) == (2, "mine")
    assert "index.html exists and was not written by this command" in ran.output


def test_every_output_replaces_its_own_kind(tmp_path):
    assert tensorbaton(tmp_path, "bench", "--only", "scopes.name", "--json", "a.json").status == 0
    outputs = [
        f"--{name}={name}" for name in ("junit", "markdown", "github-benchmark", "bencher-v0", "bencher-v1")
    ]
    for arguments in 2 * [
        ("export", "a.json", *outputs),
        ("compare", "a.json", "a.json", *outputs[:2]),
        ("report", "a.json"),
    ]:
        ran = tensorbaton(tmp_path, *arguments)
        # On a busy machine the one case is too noisy to judge, which is no refusal to write.
        assert ran.status == (3 if "too noisy" in ran.output else 0), ran.output


@pytest.mark.parametrize("mode", ["w", "a"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_written_to_and_not_replaced(tmp_path, name, mode):
    with (tmp_path / "build.log").open(mode) as log:
        print("EARLIER", file=log, flush=True)
        command = [*TENSORBATON, "check", "--only", "scopes.nesting", "--json", name]
        subprocess.run(command, stdout=log, check=True, timeout=120)
        print("LATER", file=log)
    text = (tmp_path / "build.log").read_text()
    assert text.startswith("EARLIER\n")
    assert text.endswith("1 passed\nLATER\n")
    assert json.JSONDecoder().raw_decode(text, text.index("{"))[0]["checks"][0]["status"] == "passed"


@FRONTS
def test_a_failed_case_is_stored_compared_and_reported_as_failed(tmp_path, front):
    def bench(file):
        return tensorbaton(
            tmp_path, "bench", "--impl=mine.py", "--only=scopes.name", f"--json={file}", *front
        )

    write_scopes(tmp_path)
    assert bench("old.json").status == 0
    write_scopes(tmp_path, "current_name_scope = str")
    assert bench("new.json").status == 1
    [failure] = json.loads((tmp_path / "new.json").read_text())["tensorbaton"]["failures"]
    assert (failure["id"], failure["status"]) == ("scopes.name", "failed")
    ran = tensorbaton(tmp_path, "compare", "old.json", "new.json", "--allow-missing")
    assert (ran.status, ran.output.splitlines()[-1]) == (1, "1 case: 1 failed")
    assert (
        tensorbaton(tmp_path, "export", "old.json", "new.json", "--junit=j.xml", "--markdown=m.md").status
        == 0
    )
    assert ET.parse(tmp_path / "j.xml").find(".//testcase[@name='scopes.name']/failure") is not None
    assert "**Failure** mine: scopes.name" in (tmp_path / "m.md").read_text()


def test_a_case_that_kills_the_fork_server_fails_alone(tmp_path):
    changes = "def device_scope(device):\n    os.kill(os.getppid(), 9); threading.Event().wait()\ncurrent_device = str"
    write_queue(tmp_path / "mine.py", end=changes)
    only = "--only=scopes.device", "--only=staging.put-get[size=16]"
    ran = tensorbaton(tmp_path, "bench", "--impl=mine.py", *only, "--json=results.json")
    assert [one["status"] for one in ran.document["tensorbaton"]["failures"]] == ["crashed"]
    assert (ran.status, len(ran.document["benchmarks"])) == (1, 1)


@pytest.mark.parametrize("fault", ["raise RuntimeError", "__import__('os').abort()"])
def test_a_peers_fault_is_not_the_cases(tmp_path, fault):
    write_scopes(tmp_path)
    (tmp_path / "torch.py").write_text(f"def device(*_):\n    {fault}\nget_default_device = device\n")
    ran = tensorbaton(tmp_path, "bench", "--impl=mine.py", "--only=scopes.name", "--json=results.json")
    assert ran.status == 0, ran.output
    reason = ran.document["benchmarks"][0]["extra_info"]["absent"]["torch.device"]
    assert reason in ("RuntimeError", "its process died of SIGABRT")
