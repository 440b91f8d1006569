"""The `[tool.tensorbaton]` table of the user's project."""

import tomllib
from pathlib import Path
from typing import Any

_KEYS = ("threshold", "contended-threshold", "thresholds", "aliases", "build", "benchmark-files")


def settings_file() -> Path | None:
    """The nearest `pyproject.toml`, from the current folder upwards."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)


def load_settings() -> dict[str, Any]:
    path = settings_file()
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}).get("tensorbaton", {})
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if not isinstance(table, dict):
        raise ValueError(f"{path}: tool.tensorbaton must be a table")
    if unknown := [key for key in table if key not in _KEYS]:  # a misspelt threshold would gate nothing
        raise ValueError(
            f"{path}: [tool.tensorbaton] has no key {unknown[0]!r}; its keys are {', '.join(_KEYS)}"
        )
    return table
