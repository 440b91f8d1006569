"""Keeps a history folder on a branch of a git remote, since CI jobs share no disk.

Only plumbing commands and a private index are used, so the caller's working tree, index and
branches stay as they are.
"""

import os
import random
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tensorbaton_conformance.git import git as call_git

_ATTEMPTS = 20
_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "tensorbaton"), ("EMAIL", "tensorbaton@localhost"))
}
_MARK = ".tensorbaton-history"


def synchronise(history: Path, remote: str, branch: str) -> int:
    """Gives folder and branch each the run files that only the other has. Returns how many were pushed."""
    reference = f"refs/heads/{branch}"
    with tempfile.TemporaryDirectory() as scratch:
        git = _Git(Path(scratch) / "index")
        history.mkdir(parents=True, exist_ok=True)
        tip = _fetch(git, remote, reference)
        for attempt in range(_ATTEMPTS):
            commit, count = _merge(git, history.resolve(), tip, branch)
            if not count:
                return 0
            try:
                git("push", "--quiet", "--no-verify", "--", remote, f"{commit}:{reference}")
            except OSError:
                # Jobs that lost the same race would otherwise meet again.
                time.sleep(random.uniform(0, 0.1 * (attempt + 1)))
                stale, tip = tip, _fetch(git, remote, reference)
                if tip == stale:
                    raise
            else:
                return count
    raise OSError(f"other jobs moved the branch {branch!r} first, {_ATTEMPTS} times; record again")


@dataclass(frozen=True)
class _Git:
    index: Path

    def __call__(self, *arguments: str, feed: str = "", work_tree: Path | None = None) -> str:
        variables = {**_AUTHOR, **os.environ, "GIT_INDEX_FILE": str(self.index), "GIT_TERMINAL_PROMPT": "0"}
        if work_tree:
            variables |= {"GIT_DIR": self("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": str(work_tree)}
        return call_git(*arguments, cwd=work_tree, variables=variables, feed=feed)


def _fetch(git: _Git, remote: str, reference: str) -> str | None:
    """The remote branch's newest commit, or None if there is no such branch yet."""
    listing = git("ls-remote", "--", remote, reference).split()
    if not listing:
        return None
    git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=", "--", remote, reference)
    return listing[0]


def _merge(git: _Git, history: Path, tip: str | None, branch: str) -> tuple[str, int]:
    """Copies what `tip` has into the folder; returns a commit with the rest, and how many files that adds."""
    git("read-tree", tip or "--empty")
    theirs = set(git("ls-files", "-z", work_tree=history).split("\0")) - {""}
    if tip and _MARK not in theirs:
        raise ValueError(f"the branch {branch!r} holds something other than a history; name a new branch")
    # Unpacked beside the folder's files and then renamed, so that an interruption leaves no half file.
    with tempfile.TemporaryDirectory(dir=history, prefix=".") as unpacked:
        wanted = [name for name in theirs if not (history / name).exists()]
        listing = git(
            "checkout-index", "--temp", "-z", "--stdin", feed=_list(wanted), work_tree=Path(unpacked)
        )
        for draft, name in (line.split("\t", 1) for line in listing.split("\0") if line):
            (history / name).parent.mkdir(parents=True, exist_ok=True)
            Path(unpacked, draft).chmod(0o644)
            Path(unpacked, draft).replace(history / name)

    ours = sorted({str(path.relative_to(history)) for path in history.glob("????-??/*.json")} - theirs)
    if not ours:
        return "", 0
    (history / _MARK).touch()
    git("update-index", "--add", "-z", "--stdin", feed=_list([_MARK, *ours]), work_tree=history)
    parents = ["-p", tip] if tip else []
    return git("commit-tree", git("write-tree"), *parents, "-m", "Record runs [skip ci]"), len(ours)


def _list(names: list[str]) -> str:
    return "".join(f"{name}\0" for name in names)
