"""The two sides of `--against-ref`: a copy of a commit, and the working tree. The repository is only read."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tensorbaton_conformance.git import git
from tensorbaton_conformance.loading import is_path, shipped_adapters
from tensorbaton_conformance.options import Options

from . import redirect
from .alternation import Side

# Both sides run the same cases under the same harness, also when the project is this one.
_NEVER_REDIRECTED = {"tensorbaton_conformance", "tensorbaton_benchmarks", "tensorbaton_ci"}
_BUILD_SECONDS = 3600


def sides_at(ref: str, options: Options, folder: Path, build: object) -> tuple[Side, Side]:
    """`build` is the project's `build` setting: a shell command that makes a fresh copy importable."""
    root = Path(git("rev-parse", "--show-toplevel")).resolve()
    try:
        commit = git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except OSError:
        raise ValueError(f"{ref!r} names no commit in {root}; a shallow clone may have to fetch it") from None
    copy = folder.resolve() / commit[:12]
    _check_out(commit, root, copy)
    if build is not None:
        _build(build, copy)

    old_files = [path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()]
    new_files = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root).split("\0")
    new_files = [file for file in new_files if (root / file).is_file()]
    old = _side(options, folder / "old", root, copy, old_files, f"{ref} ({commit[:12]})")
    new = _side(options, folder / "new", root, root, new_files, "the working tree")
    for side, tree in ((old, copy), (new, root)):
        side.cache = folder
        side.origin += f": {', '.join(_places(side, tree))}"
    return old, new


def _check_out(commit: str, root: Path, copy: Path) -> None:
    # Through an index of its own. `git archive` would drop files marked export-ignore.
    index = {"GIT_INDEX_FILE": str(copy.with_suffix(".index"))}
    git("read-tree", commit, cwd=root, variables=index)
    git("checkout-index", "--all", f"--prefix={copy}/", cwd=root, variables=index)


def _build(command: object, copy: Path) -> None:
    if not isinstance(command, str):
        raise ValueError(f"[tool.tensorbaton] build must be a shell command, not {command!r}")
    if status := subprocess.run(
        command, shell=True, cwd=copy, stdout=sys.stderr, timeout=_BUILD_SECONDS
    ).returncode:
        raise ValueError(f"the build command {command!r} ended with status {status} on the old commit")


def _side(options: Options, hook: Path, root: Path, tree: Path, files: list[str], origin: str) -> Side:
    name = options.implementation
    if is_path(name) and (path := Path(name).resolve()).is_relative_to(root):
        twin = tree / path.relative_to(root)
        # An adapter that is newer than the commit can still wrap the old code.
        options = replace(options, implementation=str(twin if twin.exists() else path))
    own = "tensorbaton" if name == "reference" else name.partition(".")[0]
    settings = {
        "root": str(root),
        "tree": str(tree),
        "homes": _homes(files),
        "installed": [own, *_installed_from(root)],
    }
    hook.mkdir()
    shutil.copy(redirect.__file__, hook / "sitecustomize.py")
    (hook / "redirect.json").write_text(json.dumps(settings))
    environment = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(hook), os.environ.get("PYTHONPATH")])),
        # Bytecode goes elsewhere: not into the working tree, and no stale file of it is used.
        "PYTHONPYCACHEPREFIX": str(hook.parent / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    return Side(options, hook, origin, environment)


def _homes(files: list[str]) -> dict[str, list[str]]:
    """For each name that could be imported from a tree, the folders that hold it, shallowest first."""
    modules = [path for path in map(PurePosixPath, files) if path.suffix in (".py", ".so")]
    packages = {path.parent for path in modules if path.name == "__init__.py"}
    homes: dict[str, set[PurePosixPath]] = defaultdict(set)
    for module in modules:
        for part in (module, *module.parents[:-1]):
            if part.parent not in packages or part.parent == PurePosixPath():
                homes[part.name.partition(".")[0]].add(part.parent)
    return {
        name: [
            str(folder)
            for folder in sorted(folders, key=lambda one: (one / name not in packages, len(one.parts)))
        ]
        for name, folders in homes.items()
        if name.isidentifier() and name not in _NEVER_REDIRECTED
    }


def _installed_from(root: Path) -> list[str]:
    """The top-level names of the distributions that pip installed from inside `root`."""
    names = []
    for name, distributions in importlib.metadata.packages_distributions().items():
        source = importlib.metadata.distribution(distributions[0]).read_text("direct_url.json")
        if source and f"{json.loads(source)['url']}/".startswith(f"{root.as_uri()}/"):
            names.append(name)
    return names


def _places(side: Side, tree: Path) -> list[str]:
    """The packages and modules that this side really takes from its tree. With none, it is refused."""
    with closing(side.start()) as runner:
        files = runner.description.files
    paths = {Path(name).resolve() for name in files}
    paths = {path for path in paths if path.is_relative_to(tree) and "site-packages" not in path.parts}
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    tops = {next((one for one in reversed(path.parents) if one in packages), path) for path in paths}
    ours = _NEVER_REDIRECTED | (
        {"tensorbaton"} if side.options.implementation in shipped_adapters()[1:] else set()
    )
    if places := sorted(str(top) for top in tops if top.name not in ours):
        return places
    raise ValueError(
        f"{side.options.implementation} takes none of its code from {side.origin}, so old and new "
        f"would both come from the same place, {files[0]}"
    )
