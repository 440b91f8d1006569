"""An implementation's known-failures file: reading it, and rewriting it from a run."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import tomlkit

from tensorbaton import FormatError

from .files import write_output
from .results import Result, Status

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class KnownFailure(msgspec.Struct, forbid_unknown_fields=True):
    id: _Text
    reason: _Text
    intermittent: bool = False


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1] = 1
    known: list[KnownFailure] = []


def default_path(module_file: Path) -> Path:
    """`NAME.known.toml` beside the module or package NAME."""
    home = module_file.parent if module_file.stem == "__init__" else module_file.with_suffix("")
    return home.with_name(f"{home.name}.known.toml")


def read_known(path: Path | None) -> dict[str, KnownFailure]:
    try:
        entries = msgspec.convert(_parse(path).unwrap(), _File).known
    except msgspec.ValidationError as error:
        raise FormatError(f"{path} is not a known-failures file of format 1: {error}") from None
    known: dict[str, KnownFailure] = {}
    for number, entry in enumerate(entries, 1):
        entry.id, entry.reason = entry.id.strip(), entry.reason.strip()
        if known.setdefault(entry.id, entry) is not entry:
            raise FormatError(f"{path}: entry {number} lists {entry.id} a second time")
    return known


def stale_entries(
    known: Iterable[KnownFailure], results: Iterable[Result], ids: Collection[str]
) -> dict[str, str]:
    """The entries that no longer hold, each with the cause. `ids` are those of all checks."""
    passed = {result.id for result in results if result.status is Status.PASSED and not result.seen}
    return {
        entry.id: "the check passes" if entry.id in ids else "there is no such check"
        for entry in known
        if entry.id not in ids or (entry.id in passed and not entry.intermittent)
    }


def rewrite_known(path: Path, results: Iterable[Result], stale: Collection[str]) -> None:
    """Drop stale entries and add new failures. Other entries, and comments, stay as they are."""
    document = _parse(path)
    entries = document.get("known") or tomlkit.aot()
    for position in reversed(range(len(entries))):
        if entries[position]["id"].strip() in stale:
            del entries[position]
    for result in results:
        if result.status.is_failure:
            reason = result.seen.strip().partition("\n")[0].encode(errors="replace").decode()
            entries.append({"id": result.id, "reason": reason or result.status.value})
    document["known"] = entries
    write_output(path, tomlkit.dumps(document))


def _parse(path: Path | None) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(
            path.read_text(encoding="utf-8-sig") if path and path.exists() else "format = 1\n"
        )
    except (ValueError, tomlkit.exceptions.TOMLKitError) as error:
        raise FormatError(f"{path} is not a known-failures file (TOML, in UTF-8): {error}") from None
