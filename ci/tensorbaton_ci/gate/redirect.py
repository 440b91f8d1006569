"""Makes a project's modules come from one copy of its tree, however the project is installed.

This file is copied as `sitecustomize.py`, beside `redirect.json`, into a folder on `PYTHONPATH`. So it reaches
every interpreter that a benchmark starts, and it may import nothing of ours.
"""

import importlib
import json
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType


class Redirect:
    """`homes` maps each top-level name of the project to the folders of `tree` that hold it, best first.

    `installed` names those of them that are the project's even if found outside its working tree, `root`.
    """

    def __init__(self, root: str, tree: str, homes: dict[str, list[str]], installed: list[str]) -> None:
        self._root, self._tree, self._homes, self._installed = Path(root), Path(tree), homes, installed

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or name not in self._homes:
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        usual = next(filter(None, others), None)
        homes = self._homes[name]
        if usual is not None:
            place = Path(next(iter(usual.submodule_search_locations or [usual.origin or "/"]))).resolve()
            if place.is_relative_to(self._root) and "site-packages" not in place.parts:
                homes = sorted(homes, key=lambda home: self._root / home != place.parent)
            elif name not in self._installed:
                return None
        return PathFinder.find_spec(name, [str(self._tree / homes[0])])


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Redirect(**json.loads(Path(__file__).with_name("redirect.json").read_bytes())))
    # Go on to the sitecustomize that this one hides, if there is one.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    if PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        importlib.import_module(__name__)
