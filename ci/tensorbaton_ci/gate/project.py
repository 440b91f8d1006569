"""The two sides of a gate against a commit: how they are made, and the proof that each ran its own code."""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tensorbaton_conformance.conclusion import listed
from tensorbaton_conformance.results import BrokenRun

from . import copies, redirect
from .installs import PROJECT_FILES, Installs
from .sessions import Side
from .survey import Survey

_TEST_FOLDER = re.compile(
    r"(.*[-_])?(tests?|testing|bench(es|marks?|marking)?|perf(ormance)?)([-_].*)?", re.I
)
_PYTEST_FILES = {
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
}
_VERSION_FILE = re.compile(r"_*(scm_)?version\w*\.py")
_BUILD_SCRIPT = re.compile(r"(.*_)?(setup|build|gen|generate|codegen)(_.*)?\.py")
_OUTPUTS = {".json", ".xml", ".html", ".txt", ".log", ".csv"}  # what an earlier command has left lying about
_NEVER_BUILT_FROM = re.compile(
    r"(.*/)?(\.[^/]*|docs?/.*|\.github/.*|tox\.ini|pytest\.(ini|toml)|(README|LICEN[CS]E|CHANGE|NEWS|AUTHORS)[^/]*)"
    r"|.*\.(pyi?|md|rst|png|svg|jpg|ipynb)"
)


class SharedBuild(BrokenRun):
    """Both sides loaded one built file, though what it may be built from differs."""


class Project:
    """`patterns` is the setting `benchmark-files`. `adapter` names files that the old side gets if it lacks them."""

    def __init__(
        self, ref: str, scratch: Path, patterns: Sequence[str] | None, adapter: Collection[Path]
    ) -> None:
        self.root = copies.repository_root()
        name, self._commit = copies.find_commit(ref, self.root)
        self._origins = {"old": f"{name} ({self._commit[:12]})", "new": "the working tree"}
        self._scratch, self._patterns = scratch, patterns
        self._work = copies.WorkingTree(self.root).scan(scratch)
        self._installs = Installs(self._work, scratch)
        self._adapter = {file for file in self._work.files if self.root / file in adapter}
        self._trees = {side: scratch / side / self.root.name for side in self._origins}
        self._here = Path.cwd().resolve().relative_to(self.root)

    @property
    def usual_build(self) -> tuple[str, Path] | None:
        """The command that builds extensions in place, if there is an obvious one, and where it runs."""
        folders = (one for one in (self._here, *self._here.parents) if one / "setup.py" in self._work.files)
        return next((("python setup.py build_ext --inplace", folder) for folder in folders), None)

    def copy(self, build: tuple[str, Path] | None) -> None:
        """Both sides are copies, so that they are built and run alike, and the working tree stays as it is."""
        old, new = self._trees.values()
        for tree in (old, new):
            copies.remove(tree.parent)
        self._old_files = copies.check_out(self._commit, self.root, old)
        new.mkdir(parents=True)
        self._work.copy(self._work.files, new)
        self._changed = {
            file for file in self._old_files | self._work.files if differ(old / file, new / file)
        }
        self._tests: set[Path] = set()
        if build:
            for side, tree in self._trees.items():
                copies.build(build[0], tree / build[1], self._origins[side])

    def new_side(self, arguments: Sequence[str]) -> Side:
        return self._side("new", self._work.files, arguments)

    def old_side(self, arguments: Sequence[str], benchmarks: Iterable[Path], rootdir: Path) -> Side:
        """It gets the working tree's tests. `benchmarks` and `rootdir` are what pytest found on the new side."""
        old, new = self._trees.values()
        files = {path.relative_to(new) for path in benchmarks if path.is_relative_to(new)}
        everything = self._old_files | self._work.files
        self._tests = self._test_files(files, everything) | (self._adapter - self._old_files)
        self._old_tests = {file: _text(old / file) for file in files}
        self._helpers = {file for file in self._tests & self._changed & self._old_files if file not in files}
        settings = {file for file in everything if file.name in _PYTEST_FILES}
        # Data that is new, and is not part of a package, can only be meant for the benchmarks.
        packages = {file.parent for file in self._work.files if file.name == "__init__.py"}
        data = {
            file
            for file in self._work.files - self._old_files
            if file.suffix not in (".py", ".so") and not packages.intersection(file.parents)
            if not os.access(self.root / file, os.X_OK) or (self.root / file).is_dir()
        }
        taken = (self._tests | settings | data) & self._changed
        for file in taken - self._work.files:
            copies.remove(old / file)
        self._work.copy(taken & self._work.files, old)
        own = [f"--rootdir={old / rootdir.relative_to(new)}"] if rootdir.is_relative_to(new) else []
        return self._side("old", (self._old_files - taken) | (taken & self._work.files), [*arguments, *own])

    def _test_files(self, benchmarks: set[Path], files: set[Path]) -> set[Path]:
        if self._patterns is not None:
            patterns = [f"{one.rstrip('/')}{tail}" for one in self._patterns for tail in ("", "/*")]
            chosen = {file for file in files if any(fnmatchcase(str(file), one) for one in patterns)}
        else:
            near = {parent for file in benchmarks for parent in file.parents}
            # A project may well have such a word in its own name.
            folders = {
                one for one in near if _TEST_FOLDER.fullmatch(one.name) and not _holds_code(one, files)
            }
            folders |= {parent / "tests" for parent in near}
            chosen = {file for file in files if folders.intersection(file.parents)}
        return chosen | benchmarks | {file for file in files if file.name == "conftest.py"}

    def _side(self, side: str, files: set[Path], arguments: Sequence[str]) -> Side:
        tree = self._trees[side]
        for other in sorted(self._work.others):
            if not self._scratch.is_relative_to(self.root / other):
                copies.lend(self.root / other, tree / other, tree)
        for source, file in self._installs.only_installed(files):
            copies.lend(source, tree / file, tree)
        (hook := tree.with_name(f"{tree.name}-hook")).mkdir()
        shutil.copy(redirect.__file__, hook / "sitecustomize.py")
        (hook / "redirect.json").write_text(json.dumps(self._installs.redirection(tree, files)))
        (tree / self._here).mkdir(parents=True, exist_ok=True)
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, [str(hook), os.environ.get("PYTHONPATH")]))}
        arguments = [self._moved(argument, tree) for argument in arguments]
        return Side(
            self._origins[side], arguments, self._scratch, tree / self._here, environment, tree, self.root
        )

    def _moved(self, argument: str, tree: Path) -> str:
        """An argument that holds a path, as it has to be given in the copy."""
        start, path, end = re.findall(r"\A(--[\w-]+=|)(.*?)(::.*|)\Z", argument, re.S)[0]
        if not path.startswith(("/", "..")) or not os.path.exists(path):
            return argument
        place = Path(path).resolve()
        if place.is_relative_to(self.root) and not place.is_relative_to(self._scratch):
            place = tree / place.relative_to(self.root)
        return f"{start}{place}{end}"

    def is_newer(self, id: str, file: Path) -> bool:
        """Whether the commit did not have this benchmark: its file lacked a word of the id that it now has."""
        new = self._trees["new"]
        if not file.is_relative_to(new):
            return False
        before, now = (
            set(re.findall(r"\w+", text))
            for text in (self._old_tests.get(file.relative_to(new), ""), _text(file))
        )
        return bool(now.intersection(re.findall(r"\w+", id.partition("::")[2])) - before)

    def unseen_benchmarks(self, new: Survey) -> list[str]:
        """Files that were asked for and seem to hold benchmarks, and that pytest did not look into."""
        test, found = re.compile(r"^\s*(async )?def test\w*\([^)]*\bbenchmark\b", re.M), new.collected
        files = {self._trees["new"] / file for file in self._work.files if file.suffix == ".py"} - found.files
        asked = (file for file in files if set(file.parents).intersection(found.asked_for))
        return sorted(os.path.relpath(file, new.side.cwd) for file in asked if test.search(_text(file)))

    def prove(self, survey: Survey) -> set[Path]:
        """The files of the project, tests aside, among those that a side loaded. One that is not its own is refused."""
        side = survey.side
        assert side.tree is not None
        if survey.unhooked:
            raise BrokenRun(
                "a benchmark starts Python without the PYTHONPATH that it was given, so both sides could run "
                f"the same code there: {survey.unhooked[0]}"
            )
        settings = side.tree.with_name(f"{side.tree.name}-hook") / "redirect.json"
        twin_of = redirect.Redirect(**json.loads(settings.read_bytes())).twin
        used = set()
        for place in sorted(map(Path, survey.loaded)):
            twin = place if place.is_relative_to(side.tree) else twin_of(str(place))
            file = Path(twin).relative_to(side.tree) if twin else self._installs.installed.get(place)
            if (
                file is None
                or file in self._tests
                or _VERSION_FILE.fullmatch(file.name)
                or _is_launcher(place, file)
            ):
                continue
            used.add(file)
            if place.is_relative_to(side.tree):
                continue
            if not twin or file not in self._work.files | self._old_files:
                self._allow_sharing(place)
            elif differ(place, side.tree / file):
                raise BrokenRun(
                    f"the benchmarks of {side.origin} ran {place}, which is not that side's {file}. Something reaches "
                    "it by its full path: make that path relative to the test's own file"
                )
        return used

    def _allow_sharing(self, built: Path) -> None:
        sources = sorted(
            str(file)
            for file in self._changed - self._tests
            if file in self._old_files or file.suffix not in _OUTPUTS
            if not _NEVER_BUILT_FROM.fullmatch(str(file))
            or _BUILD_SCRIPT.fullmatch(file.name)
            or (file.suffix == ".py" and file.stem == built.name.partition(".")[0])
        )
        if sources:
            raise SharedBuild(
                f"both sides would run {built}, which is in no commit and may be built from what has changed: "
                f"{listed(sources, 5)}. Set [tool.tensorbaton] build to a command that builds it in a fresh copy"
            )

    def remarks(self, loaded: Iterable[str]) -> list[str]:
        """`loaded` is all that the new side loaded."""
        new, notes = self._trees["new"], []
        helpers = self._helpers & {
            Path(one).relative_to(new) for one in loaded if Path(one).is_relative_to(new)
        }
        if helpers := {file for file in helpers if file.name != "conftest.py"}:
            names = listed(sorted(map(str, helpers)), 5)
            notes.append(
                f"changes to {names} are not judged: both sides take the benchmarks' files from the working tree"
            )
        if not self._changed - self._tests:
            notes.append("the two sides have the same code")
        return notes


def places(files: Collection[Path]) -> str:
    """The packages and lone modules that these files make up."""
    packages = {file.parent for file in files if file.name == "__init__.py"}
    tops = {next((one for one in reversed(file.parents) if one in packages), file) for file in files}
    return listed(sorted(map(str, tops)), 8)


def _holds_code(folder: Path, files: set[Path]) -> bool:
    named_so = "-" in folder.name or "_" in folder.name
    return folder.parent.name == "src" or (named_so and any(folder / name in files for name in PROJECT_FILES))


def _is_launcher(place: Path, file: Path) -> bool:
    """A script that pip wrote for an entry point."""
    return ".." in file.parts and _text(place).startswith("#!")


def _text(file: Path) -> str:
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""


def differ(one: Path, other: Path) -> bool:
    if one.is_symlink() and other.is_symlink():
        return one.readlink() != other.readlink()
    return not (one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False))
