"""An implementation's known-failures file: reading it, and rewriting it from a run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tensorbaton import FormatError

from .files import write_atomically
from .results import Result, Status

if TYPE_CHECKING:
    import tomlkit

_FORMAT = 1


@dataclass(frozen=True)
class KnownFailure:
    id: str
    reason: str
    intermittent: bool = False


def default_path(module_file: Path) -> Path:
    """`NAME.known.toml` beside the module or package NAME."""
    home = module_file.parent if module_file.stem == "__init__" else module_file.with_suffix("")
    return home.with_name(f"{home.name}.known.toml")


def read_known(path: Path) -> dict[str, KnownFailure]:
    document = _parse(path).unwrap()
    if document.pop("format", _FORMAT) != _FORMAT:
        raise FormatError(f"{path}: this version reads known-failures files of format {_FORMAT} only")
    entries = document.pop("known", [])
    if document or not isinstance(entries, list):
        raise FormatError(f"{path}: a known-failures file holds `format` and [[known]] tables, nothing else")
    known: dict[str, KnownFailure] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{path}: entry {number}"
        if not isinstance(entry, dict) or set(entry) - {"id", "reason", "intermittent"}:
            raise FormatError(f"{where} may hold only id, reason and intermittent, but is {entry!r}")
        for key in ("id", "reason"):
            if not isinstance(entry.get(key), str) or not entry[key].strip():
                raise FormatError(f"{where} needs a text for `{key}`")
        if not isinstance(entry.get("intermittent", False), bool):
            raise FormatError(f"{where}: `intermittent` is true or false, without quotes")
        failure = KnownFailure(entry["id"].strip(), entry["reason"].strip(), entry.get("intermittent", False))
        if known.setdefault(failure.id, failure) is not failure:
            raise FormatError(f"{where} lists {failure.id} a second time")
    return known


def stale_entries(
    known: Iterable[KnownFailure], results: Iterable[Result], ids: Collection[str]
) -> dict[str, str]:
    """The entries that no longer hold, each with the cause. `ids` are those of all checks."""
    passed = {result.id for result in results if result.status is Status.PASSED}
    return {
        entry.id: "the check passes" if entry.id in ids else "there is no such check"
        for entry in known
        if entry.id not in ids or (entry.id in passed and not entry.intermittent)
    }


def rewrite_known(path: Path, results: Iterable[Result], stale: Collection[str]) -> None:
    """Drop stale entries and add new failures. Other entries, and comments, stay as they are."""
    import tomlkit

    document = _parse(path) if path.exists() else tomlkit.document().add("format", tomlkit.item(_FORMAT))
    entries = document.get("known") or tomlkit.aot()
    for position in reversed(range(len(entries))):
        if entries[position]["id"].strip() in stale:
            del entries[position]
    for result in results:
        if result.status.is_failure:
            seen = next(line for line in result.detail.splitlines() if line.startswith("Seen:"))
            entries.append(
                {"id": result.id, "reason": seen.removeprefix("Seen:").strip() or result.status.value}
            )
    document["known"] = entries
    write_atomically(path, tomlkit.dumps(document))


def _parse(path: Path) -> "tomlkit.TOMLDocument":
    import tomlkit

    try:
        return tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except (ValueError, tomlkit.exceptions.TOMLKitError) as error:
        raise FormatError(f"{path} is not a known-failures file (TOML, in UTF-8): {error}") from None
