"""Makes a project's modules come from one copy of its tree, however the project is installed.

This file is copied as `sitecustomize.py`, beside `redirect.json`, into a folder on `PYTHONPATH`. So it reaches
every interpreter that a benchmark starts, and it may import nothing of ours.
"""

import importlib
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

LOG = "TENSORBATON_GATE_LOG"
"""Names a file to which each process adds a line of JSON for all the code that it loads or starts."""


class Redirect:
    """`moves` maps each folder that holds the project to its place in `tree`, longest first. `kept` is exempt.

    `homes` maps the project's packages to the folders of `tree` that hold them, wherever else they are found.
    `spare` does so for modules that are found nowhere else, and `harness` for our own packages.
    """

    def __init__(
        self,
        tree: str,
        moves: dict[str, str],
        kept: list[str],
        homes: dict[str, str],
        spare: dict[str, str],
        harness: dict[str, str],
    ) -> None:
        self.tree, self._moves, self._kept = tree, moves, kept
        self._homes, self._spare, self._harness = homes, spare, harness

    def twin(self, place: str) -> str | None:
        """The counterpart in the copy of a file or folder of the project that lies outside the copy."""
        if within(os.path.abspath(place), self.tree):
            return None
        place = os.path.realpath(place)
        if "/site-packages/" in f"{place}/" or any(within(place, folder) for folder in self._kept):
            return None
        return next(
            (to + place[len(start) :] for start, to in self._moves.items() if within(place, start)), None
        )

    def path_hook(self, entry: str) -> Any:
        if (twin := self.twin(entry)) is None:
            raise ImportError(entry)
        if (finder := _finder(twin)) is None and os.path.isfile(entry):
            raise ImportError(entry)  # a script, of which Python asks whether it is an archive
        return finder or _Nothing()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._harness:
            return _at(name, self._harness[name])
        if path is not None and name not in self._homes:
            if not any(within(entry, self.tree) for entry in path):
                return None
            # Before the finder of an editable install, which knows every module by its place in the working tree.
            if spec := PathFinder.find_spec(name, path):
                return spec
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        origin = os.path.realpath(spec.origin) if spec and spec.origin and spec.has_location else None
        if origin and within(origin, self.tree):
            return spec
        twin = origin and self.twin(origin)
        if (
            twin
            and os.path.exists(twin)
            and (name not in self._homes or within(os.path.realpath(twin), self.tree))
        ):
            return _at(name, twin)
        if home := self._homes.get(name) or (self._spare.get(name) if twin or not spec else None):
            return PathFinder.find_spec(name, [home]) if home != "/" else _absent(name)
        return _absent(name) if twin else spec


class _Nothing:
    """Stands for a folder that this side does not have."""

    def find_spec(self, name: str, target: ModuleType | None = None) -> None:
        return None


def within(place: str, folder: str) -> bool:
    return f"{place}/".startswith(f"{folder}/")


def _finder(folder: str) -> Any:
    for hook in sys.path_hooks:
        try:
            return hook(folder)
        except ImportError:
            continue
    return None


def _at(name: str, file: str) -> ModuleSpec | None:
    return importlib.util.spec_from_file_location(name, file)


def _absent(name: str) -> NoReturn:
    raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class Log:
    """An audit hook. It slows the process down, so timed rounds do without it."""

    def __init__(self, file: str, tree: str) -> None:
        self._file, self._tree, self._seen = file, tree, set[tuple[str, str]]()
        for module in list(sys.modules.values()):
            self._code(getattr(module, "__file__", None))

    def hear(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "exec":
            self._code(getattr(details[0], "co_filename", None))
        elif event == "import":
            self._code(details[1])  # an extension module's file
        elif event == "ctypes.dlopen":
            self._code(details[0])
        elif event == "socket.bind":
            address = details[1]
            if isinstance(address, tuple) and address[1:2] != (0,):
                self._note("address", ":".join(map(str, address[:2])))
        elif event == "os.system":
            self._command([details[0]], None, None)
        elif event == "subprocess.Popen":
            self._command(details[1], details[2], details[3])
        elif event in ("os.exec", "os.posix_spawn"):
            self._command([details[0], *details[1][1:]], None, details[2])

    def _code(self, file: Any) -> None:
        if isinstance(file, str | os.PathLike) and os.path.isfile(file):
            self._note("code", os.path.realpath(file))

    def _command(self, arguments: Any, cwd: Any, environment: Any) -> None:
        given = [arguments] if isinstance(arguments, str | bytes | os.PathLike) else arguments
        words = [os.fsdecode(word) for word in given]
        pairs = (os.environ if environment is None else environment).items()
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        script = (
            words[-1].split() if len(words) == 1 or (words[-2] == "-c" and words[0].endswith("sh")) else []
        )
        folder = os.fsdecode(cwd or ".")
        for word in [*words[:1], *script]:
            program = shutil.which(
                os.path.join(folder, word) if "/" in word else word, path=variables.get("PATH")
            )
            self._code(program)
            if (
                program
                and os.path.dirname(program) == os.path.dirname(sys.executable)
                and _is_python(program)
            ):
                search = variables.get("PYTHONPATH", "")
                hooked = os.path.dirname(__file__) in search or self._tree in search
                if not hooked or {"-I", "-E"}.intersection((script or words)[1:3]):
                    self._note("unhooked", " ".join(words)[:200])

    def _note(self, kind: str, what: str) -> None:
        if (kind, what) not in self._seen:
            self._seen.add((kind, what))
            with open(self._file, "a") as file:
                file.write(json.dumps([kind, what]) + "\n")


def _is_python(program: str) -> bool:
    with open(program, "rb") as file:
        start = file.read(500)
    return os.path.basename(program).startswith("python") or (start.startswith(b"#!") and b"python" in start)


if __name__ == "sitecustomize":
    _redirect = Redirect(**json.loads(Path(__file__).with_name("redirect.json").read_bytes()))
    sys.meta_path.insert(0, _redirect)
    sys.path_hooks.insert(0, _redirect.path_hook)
    sys.path_importer_cache.clear()
    if LOG in os.environ:
        sys.addaudithook(Log(os.environ[LOG], _redirect.tree).hear)
    # Go on to the sitecustomize that this one hides, if there is one.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    if PathFinder.find_spec(__name__):
        _this = sys.modules.pop(__name__)
        importlib.import_module(__name__)
