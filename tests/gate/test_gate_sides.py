"""Each side runs its own code, in every layout, or else the gate refuses. A script stands for the benchmarks."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from gated_projects import commit, git, write

from tensorbaton_ci.gate import redirect
from tensorbaton_ci.gate.project import Project, SharedBuild
from tensorbaton_ci.gate.survey import Survey

OLD, NEW = 'print("old")', 'print("new")'
SCRIPT = "tests/test_speed.py"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Stands for the environment's site-packages."""
    (folder := tmp_path / "env" / "site-packages").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def install(site, source, files):
    """As pip leaves a distribution that it built from that folder."""
    about = {
        "METADATA": "Name: my-project",
        "direct_url.json": json.dumps({"url": source.as_uri()}),
        "RECORD": "\n".join(f"{name},," for name in [*files, "my_project-1.dist-info/RECORD"]),
    }
    write(site, files | {f"my_project-1.dist-info/{name}": text for name, text in about.items()})


@pytest.fixture
def sides(tmp_path):
    def run(root, script="import fast", ref="main", build=None, patterns=None):
        """What the script prints on the old side and on the new."""
        write(root, {SCRIPT: script})
        shutil.rmtree(scratch := tmp_path / "scratch", ignore_errors=True)
        scratch.mkdir()
        with contextlib.chdir(root):
            project = Project(ref, scratch, patterns, ())
        project.copy(build and (build, "."))
        new = project.new_side([])
        printed = []
        for side in (project.old_side([], [new.cwd / SCRIPT], new.cwd), new):
            with (survey := Survey(side)).logging() as logged:
                variables = {**os.environ, **logged.environment}
                done = subprocess.run(
                    [sys.executable, SCRIPT],
                    cwd=side.cwd,
                    env=variables,
                    capture_output=True,
                    text=True,
                    timeout=120,
                )
            project.prove(survey)
            printed.append((done.stdout or done.stderr).strip().splitlines()[-1])
        return printed

    return run


def changed(root, file, others={}):  # noqa: B006
    return write(commit(root, {file: OLD, **others}), {file: NEW})


@pytest.mark.parametrize("file", ["fast.py", "fast/__init__.py", "src/fast/__init__.py"])
def test_a_project_that_is_not_installed(tmp_path, sides, file):
    assert sides(changed(tmp_path / "repo", file)) == ["old", "new"]


def test_an_editable_install_that_is_a_path(tmp_path, sides, monkeypatch):
    root = changed(
        tmp_path / "repo", "odd/place/space/fast.py", {"odd/place/sitecustomize.py": "import space.fast"}
    )
    monkeypatch.setenv("PYTHONPATH", str(root / "odd/place"))
    assert sides(root, "") == ["old", "new"]


def test_an_editable_install_that_is_a_folder_of_links(tmp_path, sides, monkeypatch):
    root = changed(tmp_path / "repo", "src/fast/__init__.py", {".gitignore": "build"})
    (root / "build/links/fast").mkdir(parents=True)
    (root / "build/links/fast/__init__.py").symlink_to(root / "src/fast/__init__.py")
    monkeypatch.setenv("PYTHONPATH", str(root / "build/links"))
    assert sides(root) == ["old", "new"]


def test_an_editable_install_that_is_a_finder(tmp_path, sides, site):
    root = changed(tmp_path / "repo", "code/__init__.py")
    finder = f"""
        import sys, importlib.util
        class Finder:
            def find_spec(name, *more):
                if name == "fast":
                    return importlib.util.spec_from_file_location(name, {str(root / "code/__init__.py")!r})
        sys.meta_path.append(Finder)
    """
    write(site, {"sitecustomize.py": finder})
    assert sides(root) == ["old", "new"]


@pytest.mark.parametrize("folder", ["src", "odd/place"])
def test_an_installed_copy_is_not_used_but_its_version_file_is(tmp_path, sides, site, folder):
    root = changed(tmp_path / "repo", f"{folder}/fast/core.py", {f"{folder}/fast/__init__.py": ""})
    write(root, {f"{folder}/fast/added.py": "print('added')"})
    install(
        site,
        root,
        {f"fast/{name}.py": "print('stale')" for name in ("__init__", "core", "added", "_version")},
    )
    assert sides(root, "import fast._version, fast.core") == ["old", "new"]
    assert sides(root, "import fast.added") == ["ModuleNotFoundError: No module named 'fast.added'", "added"]


def test_a_dependency_from_an_index_stays_though_the_repository_holds_its_sources(tmp_path, sides, site):
    about = {"vendor/fast/pyproject.toml": '[project]\nname = "my-project"'}
    root = changed(tmp_path / "repo", "vendor/fast/fast/__init__.py", about)
    install(site, root, {"fast/__init__.py": "print('published')"})
    (site / "my_project-1.dist-info/direct_url.json").unlink()
    assert sides(root) == ["published"] * 2


def test_a_worktree_whose_environment_points_at_the_main_checkout(tmp_path, sides, monkeypatch):
    main = commit(tmp_path / "repo", {"odd/fast.py": OLD})
    git(main, "worktree", "add", "-qb", "topic", root := main / ".trees/topic")
    write(main, {"odd/fast.py": "print('main')"})
    monkeypatch.setenv("PYTHONPATH", str(main / "odd"))
    assert sides(write(root, {"odd/fast.py": NEW})) == ["old", "new"]


def test_a_package_that_has_moved_and_a_module_that_is_gone(tmp_path, sides, monkeypatch):
    root = commit(tmp_path / "repo", {"fast/__init__.py": "import legacy", "legacy.py": OLD})
    git(root, "rm", "-rq", ".")
    monkeypatch.setenv("PYTHONPATH", str(root / "src"))
    assert sides(write(root, {"src/fast/__init__.py": NEW})) == ["old", "new"]


def test_a_submodule_is_at_the_commit_that_each_side_names(tmp_path, sides, monkeypatch):
    root = commit(tmp_path / "repo", {"README": ""})
    git(root, "submodule", "add", "-q", commit(tmp_path / "inner", {"fast.py": OLD}), "vendor/inner")
    git(root, "commit", "-qm", "add it")
    commit(root / "vendor/inner", {"fast.py": NEW})
    monkeypatch.setenv("PYTHONPATH", str(root / "vendor/inner"))
    assert sides(root) == ["old", "new"]
    git(root, "update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/inner")
    git(root, "commit", "-qm", "name a commit that is not here")
    with pytest.raises(ValueError, match="commit 111111111111 of the submodule vendor/inner"):
        sides(root)


def test_a_branch_that_a_clone_has_only_from_its_remote(tmp_path, sides):
    git(upstream := commit(tmp_path / "upstream", {"fast.py": OLD}), "branch", "topic")
    git(tmp_path, "clone", "-qb", "topic", upstream, "clone")
    assert sides(write(tmp_path / "clone", {"fast.py": NEW})) == ["old", "new"]


def test_both_sides_have_the_tests_and_data_of_the_working_tree(tmp_path, sides):
    root = changed(tmp_path / "repo", "tests/helper.py", {".gitignore": "downloads", "tests/gone.txt": ""})
    write(root, {"downloads/big.txt": "ignored", "data/input.txt": "added"})
    (root / "tests/gone.txt").unlink()
    assert sides(root, "import helper") == ["new", "new"]
    assert sides(root, "import helper", patterns=["tests/test_*"]) == ["old", "new"]
    script = (
        "import os; print(*map(os.path.exists, ['downloads/big.txt', 'data/input.txt', 'tests/gone.txt']))"
    )
    assert sides(root, script) == ["True True False"] * 2


def test_a_child_process_runs_its_sides_code_or_is_refused(tmp_path, sides, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str((root := changed(tmp_path / "repo", "src/fast.py")) / "src"))
    script = "import subprocess, sys; subprocess.run([sys.executable, '-m', 'fast']{}); print(end='')"
    assert sides(root, script.format("")) == ["old", "new"]
    with pytest.raises(ValueError, match="starts Python without"):
        sides(root, script.format(f", env={{'PYTHONPATH': {str(root / 'src')!r}}}"))


def test_code_that_is_reached_by_its_full_path_is_refused(tmp_path, sides):
    root = changed(tmp_path / "repo", "tool.py")
    with pytest.raises(ValueError, match=r"is not that side's tool\.py"):
        sides(root, f"import runpy; runpy.run_path({str(root / 'tool.py')!r})")


def test_a_fixed_port_is_noticed(tmp_path):
    log = tmp_path / "log"
    hear = redirect.Log(str(log), "").hear
    for port in (0, 8000):
        hear("socket.bind", (None, ("localhost", port)))
    assert [line for line in log.read_text().splitlines() if '"address"' in line] == [
        '["address", "localhost:8000"]'
    ]


EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
PyMODINIT_FUNC PyInit__core(void) { puts("WORD"); return PyModule_Create(&definition); }
"""
BUILD = f"cc -shared -fPIC -I{sysconfig.get_path('include')} core.c -o fast/_core.so"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_extension_is_shared_only_while_its_sources_are_the_same(tmp_path, sides):
    files = {
        "core.c": EXTENSION.replace("WORD", "old"),
        "fast/__init__.py": "from . import _core",
        ".gitignore": "*.so",
    }
    root = commit(tmp_path / "repo", files)
    subprocess.run(BUILD, shell=True, cwd=root, check=True, timeout=120)
    assert sides(write(root, {"fast/plain.py": "", "README.md": ""})) == ["old", "old"]

    write(root, {"core.c": EXTENSION.replace("WORD", "new")})  # and it is not built again
    with pytest.raises(SharedBuild, match=r"fast/_core\.so.*core\.c"):
        sides(root)
    with pytest.raises(SharedBuild):
        sides(root, build="true")
    with pytest.raises(ValueError, match=r"(?s)ended with status 1.*no compiler"):
        sides(root, build="echo no compiler; false")
    assert sides(root, build=BUILD) == ["old", "new"]


@pytest.mark.parametrize(
    ("source", "built", "script"),
    [
        ("message.proto", "fast/message_pb2.py", "import fast.message_pb2"),
        ("main.c", "build/tool", "import os; os.system('build/tool --quick')"),
    ],
)
def test_generated_code_and_programs_are_not_shared_either(tmp_path, sides, source, built, script):
    root = changed(tmp_path / "repo", source, {"fast/__init__.py": "", ".gitignore": "*_pb2.py\nbuild"})
    write(root, {built: f"#!{sys.executable}\n{NEW}"})
    (root / built).chmod(0o755)
    with pytest.raises(SharedBuild, match=source):
        sides(root, script)
