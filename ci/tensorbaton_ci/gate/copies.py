"""Copies of a commit and of the working tree. The repository is only read."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tensorbaton_conformance.git import git
from tensorbaton_conformance.results import BrokenRun

_BUILD_SECONDS = 3600
_SUBMODULE = "160000"
_LARGE_BYTES = 1 << 24
_CACHES = {"__pycache__", ".pytest_cache", ".benchmarks", ".hypothesis", ".git"}


def repository_root() -> Path:
    try:
        return Path(git("rev-parse", "--show-toplevel")).resolve()
    except OSError as error:
        raise BrokenRun(f"the gate needs the working tree of a git repository: {error}") from None


def find_commit(ref: str, root: Path) -> tuple[str, str]:
    """The name that was found, and its commit. A CI job's clone often has a branch only as `origin/NAME`."""
    for name in (ref, f"origin/{ref}"):
        if commit := _commit(name, root):
            return name, commit
    shallow = git("rev-parse", "--is-shallow-repository", cwd=root) == "true"
    advice = "; this clone is shallow, so it may have to be fetched" if shallow else ""
    raise BrokenRun(f"{ref!r} names no commit in {root}, and neither does {f'origin/{ref}'!r}{advice}")


def _commit(name: str, repository: Path) -> str | None:
    try:
        return git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}", cwd=repository)
    except OSError:
        return None


def _listed(*arguments: str, cwd: Path) -> list[str]:
    return list(filter(None, git(*arguments, cwd=cwd).split("\0")))


def check_out(commit: str, root: Path, copy: Path) -> set[Path]:
    """With its submodules, each at the commit that it then had. Returns the files, relative to the copy."""
    # Through an index of its own. `git archive` would drop files marked export-ignore.
    copy.mkdir(parents=True, exist_ok=True)
    index = copy.with_name(f".index-{secrets.token_hex(4)}")
    variables = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(copy), "GIT_DIR": _git_folder(root)}
    whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    git(*whole, "read-tree", commit, cwd=copy, variables=variables)
    git(*whole, "checkout-index", "--all", cwd=copy, variables=variables)
    index.unlink()
    files = set()
    for line in _listed("ls-tree", "-rz", "--full-tree", commit, cwd=root):
        about, _, name = line.partition("\t")
        mode, _, pinned = about.split()
        if mode != _SUBMODULE:
            files.add(Path(name))
            _keep_pointing(root / name, copy / name, root)
        elif home := _submodule(root, name, pinned):
            files |= {name / file for file in check_out(pinned, home, copy / name)}
    return files


def _git_folder(repository: Path) -> str:
    return git("rev-parse", "--absolute-git-dir", cwd=repository)


def _submodule(root: Path, name: str, commit: str) -> Path | None:
    """A repository that has the commit. `None` for a submodule that the working tree does without as well."""
    folder = root / name
    stored = Path(_git_folder(root), "modules", name)
    for home in [folder] * (folder / ".git").exists() + [stored] * stored.is_dir():
        if _commit(commit, home):
            return home
    if folder.is_dir() and not any(folder.iterdir()):
        return None
    raise BrokenRun(
        f"the old side needs commit {commit[:12]} of the submodule {name}, which this clone lacks: fetch it there"
    )


def _keep_pointing(source: Path, link: Path, root: Path) -> None:
    """A relative link that leaves the repository would lead nowhere from the copy."""
    if link.is_symlink():
        target = Path(os.path.normpath(source.parent / link.readlink()))
        if not target.is_relative_to(root):
            link.unlink()
            link.symlink_to(target)


@dataclass
class WorkingTree:
    """Paths are relative to `root`."""

    root: Path
    files: set[Path] = field(default_factory=set)
    """The sources: what git tracks, or would."""
    others: set[Path] = field(default_factory=set)
    """Files and whole folders that belong to no commit: what is ignored, built, large, or another repository."""

    def scan(self, scratch: Path, inside: Path = Path()) -> "WorkingTree":
        folder = self.root / inside
        loose = ("ls-files", "-z", "--others", "--exclude-standard")
        for name in _listed("ls-files", "-z", "--cached", cwd=folder):
            if (folder / name).is_symlink() or (folder / name).is_file():
                self.files.add(inside / name)
            elif (folder / name / ".git").exists():
                self.scan(scratch, inside / name)
        untracked = [inside / name for name in _listed(*loose, cwd=folder)]
        foreign = {path.parent for path in untracked if path.name == "pyvenv.cfg" and path.parent != inside}
        for path in untracked:
            place = self.root / path
            if (
                place.is_relative_to(scratch)
                or foreign.intersection(path.parents)
                or _CACHES.intersection(path.parts)
            ):
                continue
            built = ".so" in path.suffixes or place.lstat().st_size > _LARGE_BYTES
            (self.others if built or (place / ".git").exists() else self.files).add(path)
        ignored = {inside / name for name in _listed(*loose, "--ignored", "--directory", cwd=folder)}
        self.others |= {path for path in ignored | foreign if not _CACHES.intersection(path.parts)}
        return self

    def copy(self, files: Iterable[Path], copy: Path) -> None:
        for file in files:
            remove(copy / file)
            for parent in (copy / one for one in file.parents):
                if parent.is_symlink() or parent.is_file():  # the commit had no folder there
                    parent.unlink()
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / file, copy / file, follow_symlinks=False)
            _keep_pointing(self.root / file, copy / file, self.root)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def lend(source: Path, place: Path, copy: Path) -> None:
    """Links to what a copy lacks. Nothing is written through another link, and so outside the copy."""
    parents = [parent for parent in place.parents if parent.is_relative_to(copy)]
    if not os.path.lexists(place) and not any(parent.is_symlink() or parent.is_file() for parent in parents):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(source)


def build(command: str, folder: Path, origin: str) -> None:
    environment = {
        "SETUPTOOLS_SCM_PRETEND_VERSION": "0",  # a copy has no history to take a version from
        **os.environ,
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
    }
    try:
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_BUILD_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BrokenRun(f"{command!r} did not build {origin} within {_BUILD_SECONDS} s") from None
    if done.returncode:
        raise BrokenRun(
            f"{command!r} ended with status {done.returncode} on a copy of {origin}. "
            f"[tool.tensorbaton] build sets that command. Its output ended with:\n"
            f"{done.stdout[-4000:].decode(errors='replace').strip()}"
        )
