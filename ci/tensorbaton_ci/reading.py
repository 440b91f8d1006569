"""Finds stored files and decodes them. What is wrong with a file is a `FormatError` that names it."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from tensorbaton import FormatError
from tensorbaton_ci.junit_reading import junit_document
from tensorbaton_ci.parsing import Document, parse_run
from tensorbaton_ci.runs import BenchRun, ForeignFile, Run, UnfitRun

MAX_BYTES = 1 << 30


class _Kinds(msgspec.Struct):
    """Decoding into this builds no objects, however large the file."""

    benchmarks: msgspec.Raw = msgspec.Raw()
    checks: msgspec.Raw = msgspec.Raw()
    junit: msgspec.Raw = msgspec.Raw()


def read_run(path: Path) -> Run:
    return parse_run(read_document(path), path)


def read_runs(
    paths: Sequence[Path], leave_out: Callable[[Path, Exception], None]
) -> Iterator[tuple[Document, Run]]:
    """The runs in files and folders. A file that is unfit goes to `leave_out`, and spoils no other."""
    for path in dict.fromkeys(run_files(paths)):
        try:
            if path not in paths and not path.is_file():
                raise FormatError(f"{path}: not a file that can be read")
            document = read_document(path, named=path in paths)
            run = parse_run(document, path)
            if isinstance(run, BenchRun) and run.flaw:
                raise UnfitRun(f"{path}: {run.flaw}")
        except (ValueError, OSError) as error:
            if path in paths or not isinstance(error, ForeignFile):
                leave_out(path, error)
        else:
            yield document, run


def run_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file, and the JSON and XML files at any depth of each folder, except hidden ones."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        unlisted: list[OSError] = []
        # Not `rglob`, which raises when another job removes its hidden scratch folder.
        for folder, inner, names in os.walk(path, onerror=unlisted.append):
            inner[:] = sorted(name for name in inner if name[0] != ".")
            names = [name for name in names if name[0] != "." and name.lower().endswith((".json", ".xml"))]
            yield from (Path(folder, name) for name in sorted(names))
        yield from (Path(error.filename) for error in unlisted)


def read_document(path: Path, named: bool = True) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path}: larger than the limit of 1 GiB")
    try:
        content = path.read_bytes()
        if not content.strip():
            raise FormatError("the file is empty; its run was cut off, timed nothing or used xdist")
        if re.match(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<", content):
            return junit_document(content, named) | {"file": path.name}
        return _json_document(content)
    except MemoryError:
        raise FormatError(f"{path}: too large for the memory that is free") from None
    except ForeignFile as error:
        raise ForeignFile(f"{path}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise FormatError(f"{path}: {error}") from None


def _json_document(content: bytes) -> Document:
    foreign = FormatError(
        "neither a pytest-benchmark file nor a check file: it has no 'benchmarks' or 'checks'"
    )
    try:
        if not any(msgspec.structs.astuple(msgspec.json.decode(content, type=_Kinds))):
            raise foreign
    except msgspec.ValidationError:
        raise foreign from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass  # `json` also takes NaN and UTF-16, and says more about a fault
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith(("{", "[")):
            cause = "not JSON"
        elif error.doc.count("{") > error.doc.count("}") or error.pos >= len(error.doc.rstrip()):
            cause = f"cut off (truncated) after {len(content):,} bytes, so not valid JSON"
        else:
            cause = "not valid JSON"
        raise FormatError(f"{cause} ({error})") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not JSON text ({error})") from None
    if not isinstance(document, dict) or document.keys().isdisjoint(_Kinds.__struct_fields__):
        raise foreign
    return document
