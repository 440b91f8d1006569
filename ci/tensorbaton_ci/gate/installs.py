"""Every place outside a copy from which Python could take the project's code."""

import contextlib
import importlib.metadata
import importlib.util
import json
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tensorbaton_conformance.git import git

from .copies import WorkingTree

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("src", "", "lib", "python")
# Both sides run under the same harness, also when the project is this one.
_HARNESS = ("tensorbaton_conformance", "tensorbaton_benchmarks", "tensorbaton_ci")


class Installs:
    def __init__(self, work: WorkingTree, scratch: Path) -> None:
        self._work, root = work, work.root
        lines = git("worktree", "list", "--porcelain", cwd=root).splitlines()
        checkouts = [root, *(Path(line[9:]).resolve() for line in lines if line.startswith("worktree "))]
        self._moves = dict.fromkeys(checkouts, Path())
        self._harness = {
            name: str(getattr(importlib.util.find_spec(name), "origin", "")) for name in _HARNESS
        }
        self._kept = [scratch, *(Path(file).resolve().parent for file in self._harness.values())]
        self._kept += [root / other for other in work.others if (root / other / ".git").is_dir()]
        prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        self._kept += [one for one in prefixes if not any(place.is_relative_to(one) for place in checkouts)]
        here = Path.cwd().resolve().relative_to(root)
        self._projects = [one for one in (here, *here.parents) if self._is_project(one)]
        self.installed: dict[Path, Path] = {}
        """The files of the project's installed distributions, each with its path below site-packages."""
        self._read_distributions(checkouts)

    def _is_project(self, folder: Path) -> bool:
        return folder == Path() or any(folder / name in self._work.files for name in PROJECT_FILES)

    def _read_distributions(self, checkouts: list[Path]) -> None:
        declared = dict(_declared_names(self._work))
        packages, modules = self._conventional(self._work.files)
        provided = defaultdict(set)
        for top, names in importlib.metadata.packages_distributions().items():
            for name in names:
                provided[name].add(top)
        for distribution in importlib.metadata.distributions():
            name = distribution.metadata["Name"] or ""
            about = json.loads(distribution.read_text("direct_url.json") or "{}")
            source = _folder(about.get("url", ""))
            if source and any(source.is_relative_to(folder) for folder in self._kept):
                continue
            local = source and any(source.is_relative_to(place) for place in checkouts)
            if source and not local and _canonical(name) in declared:  # from another clone
                self._moves[source] = declared[_canonical(name)]
            # Not for one name alone, which may be a stray `tests` package.
            alike = provided[name] & packages.keys() and provided[name] <= {*packages, *modules}
            # From an index, only the project at hand: the repository may also hold a dependency's sources.
            named = _canonical(name) in declared and (about or declared[_canonical(name)] in self._projects)
            if local or alike or named:
                self.installed |= _installed_files(
                    distribution, about.get("dir_info", {}).get("editable", False)
                )

    def _conventional(self, files: Collection[Path]) -> tuple[dict[str, Path], dict[str, Path]]:
        """The packages and the lone modules that lie where projects keep their code, each with its folder."""
        packages: dict[str, Path] = {}
        modules: dict[str, Path] = {}
        for folder in (project / name for project in self._projects for name in _SOURCE_FOLDERS):
            if folder != Path() and folder / "__init__.py" in files:
                continue
            for file in files:
                if file.name == "__init__.py" and file.parent != folder and file.parent.parent == folder:
                    packages.setdefault(file.parent.name, folder)
                elif file.suffix == ".py" and file.parent == folder:
                    modules.setdefault(file.stem, folder)
        return packages, modules

    def _tops(self) -> set[Path]:
        """The installed packages' outermost `__init__.py`, and the installed modules that are in no package."""
        files = {
            file
            for file in self.installed.values()
            if file.suffix in (".py", ".so") and ".." not in file.parts
        }
        tops = set()
        for file in files:
            starts = (parent / "__init__.py" for parent in reversed(file.parents))
            tops.add(next((start for start in starts if start in files), file))
        return tops

    def _homes(self, files: Collection[Path]) -> dict[Path, Path]:
        """For each installed package or module that these files hold, the folder that stands for site-packages."""
        homes = {}
        for top in self._tops():
            depth = len(top.parts)
            found = [file.parents[depth - 1] for file in files if file.parts[-depth:] == top.parts]
            if found := [one for one in found if one == Path() or one / "__init__.py" not in files]:
                homes[top] = min(
                    found, key=lambda one: (one.name not in _SOURCE_FOLDERS, len(one.parts), one)
                )
        return homes

    def only_installed(self, files: Collection[Path]) -> Iterator[tuple[Path, Path]]:
        """What the installation added to the project's packages, and where among `files` each belongs."""
        now = self._homes(self._work.files)
        for top, home in self._homes(files).items():
            for place, file in self.installed.items() if top.name == "__init__.py" else ():
                if file.is_relative_to(top.parent) and now.get(top, home) / file not in self._work.files:
                    yield place, home / file

    def redirection(self, copy: Path, files: Collection[Path]) -> dict[str, Any]:
        """The arguments of `Redirect` for a copy that holds these files, and whatever was built in it."""
        built = {path.relative_to(copy) for path in copy.rglob("*.so") if not path.is_symlink()}
        packages, modules = self._conventional(files)
        # A package that only the working tree has must not come from its installed copy either.
        homes = dict.fromkeys(
            [*self._conventional(self._work.files)[0], *map(_name, self._homes(self._work.files))], "/"
        )
        homes |= {
            name: str(copy / folder)
            for name, folder in (modules | packages).items()
            if name in homes or name in packages
        }
        for top, home in self._homes({*files, *built}).items():
            homes[_name(top)] = str((copy / home / top).parents[top.name == "__init__.py"])
        moves = sorted(self._moves.items(), key=lambda move: -len(move[0].parts))
        return {
            "tree": str(copy),
            "moves": {str(start): str(copy / to) for start, to in moves},
            "kept": list(map(str, self._kept)),
            "homes": {name: home for name, home in homes.items() if name not in sys.stdlib_module_names},
            "spare": {name: str(copy / folder) for name, folder in modules.items()},
            "harness": self._harness,
        }


def _folder(url: str) -> Path | None:
    address = urlsplit(url)
    place = Path(unquote(address.path)).resolve()
    return place if address.scheme == "file" and place.is_dir() else None


def _installed_files(distribution: importlib.metadata.Distribution, editable: bool) -> dict[Path, Path]:
    if distribution.read_text("RECORD") is None:
        return {}  # a source folder's egg-info, which lists the sources themselves
    return {
        Path(str(file.locate())).resolve(): Path(file)
        for file in distribution.files or ()
        if "__pycache__" not in file.parts and file.parts[0] not in _HARNESS
        if not (editable and len(file.parts) == 1 and file.suffix == ".py")  # its import hook
    }


def _name(top: Path) -> str:
    return ".".join(
        top.parent.parts if top.name == "__init__.py" else (*top.parent.parts, top.name.partition(".")[0])
    )


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _declared_names(work: WorkingTree) -> Iterator[tuple[str, Path]]:
    """The distributions that the repository holds, each with its folder. Samples for its tests are not among them."""
    for file in sorted(work.files, key=lambda one: -len(one.parts)):
        if file.name not in PROJECT_FILES or {"test", "tests", "testing"}.intersection(file.parts):
            continue
        with contextlib.suppress(OSError, ValueError, AttributeError):  # a template, say
            text = (work.root / file).read_text("utf-8-sig", errors="replace")
            if file.suffix == ".toml":
                table = tomllib.loads(text)
                name = table.get("project", {}).get("name")
                name = name or table.get("tool", {}).get("poetry", {}).get("name")
            else:
                found = re.search(
                    r"(?:setup\(|\[metadata\]).*?\bname\s*=\s*[\"']?([\w.-]+)", text, re.S | re.I
                )
                name = found and found[1]
            if isinstance(name, str):
                yield _canonical(name), file.parent
