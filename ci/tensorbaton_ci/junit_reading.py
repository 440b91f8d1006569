"""Turns a JUnit XML file, from pytest or any other test runner, into the document that a history stores."""

import io
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec

from tensorbaton import FormatError
from tensorbaton_ci.output.text import shortened
from tensorbaton_ci.runs import BEST_FIRST, ForeignFile
from tensorbaton_conformance.results import Result, Status

_MOST_DETAIL, _MOST_OUTPUT = 100_000, 10_000
# The last four are Surefire's, for attempts that were repeated.
_FAULTS = ("failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_COLOURS = re.compile(r"(?:#x1B|\x1b)\[[\d;]*m")  # pytest spells out the escapes of --color=yes


def junit_document(content: bytes, named: bool) -> dict[str, Any]:
    """Our own exports count only if they were `named`: in a folder they would repeat old results."""
    root = _root(content)
    suites = list(root.iter("testsuite"))
    is_export = root.get("name") == "tensorbaton" and [one.get("name") for one in suites] != ["benchmarks"]
    if is_export and not named:
        raise ForeignFile("an export")
    tests: dict[str, Result] = {}
    # pytest gives a test that fails in its call and in its teardown two entries.
    for test in (test for suite in dict.fromkeys([root, *suites]) for test in _tests(suite)):
        tests[test.id] = _merged(tests[test.id], test) if test.id in tests else test
    error = "" if tests else "no test ran"
    if crash := tests.pop("pytest::internal", None):
        error = f"pytest itself failed:\n{crash.detail}"
    elif not any(test.status.is_failure for test in tests.values()) and _counts_failures(root):
        error = "the file counts failures, but names no test that failed"
    entries = [
        {key: value for key, value in msgspec.to_builtins(one).items() if value} for one in tests.values()
    ]
    return {"format": 1, "datetime": _newest_time([root, *suites]), "error": error, "junit": entries}


def _root(content: bytes) -> Element:
    events = ElementTree.iterparse(io.BytesIO(content), ["start"])
    try:
        root: Element = next(events)[1]
        if root.tag not in ("testsuites", "testsuite"):
            raise ForeignFile(f"not a JUnit file: its root is <{root.tag:.60}>")
        for _ in events:
            pass
    except (ElementTree.ParseError, LookupError) as error:
        whole = re.search(rb"</testsuites?>\s*\Z", content[-200:].replace(b"\0", b""))
        raise FormatError(f"{'not' if whole else 'cut off, or not'} valid XML ({error})") from None
    return root


def _tests(suite: Element) -> Iterator[Result]:
    title = suite.get("name", "")
    if any(child.tag in _FAULTS for child in suite):
        yield _result(suite, title, "the suite itself")
    for case in suite.findall("testcase"):
        # To pytest, a module that cannot be collected is a test without a class.
        yield _result(
            case, case.get("classname") or ("" if title == "pytest" else title), case.get("name", "")
        )


def _result(case: Element, group: str, name: str) -> Result:
    reports = [child for child in case if child.tag in _FAULTS]
    said = case.get("status", "").lower()  # CTest and GoogleTest may have only this
    if reports or said in ("fail", "failed", "error"):
        status = Status.FAILED
    elif (reports := case.findall("skipped")) or said in ("notrun", "disabled", "skipped"):
        expected = any(report.get("type") == "pytest.xfail" for report in reports)
        status = Status.KNOWN if expected else Status.NOT_RUN
    else:
        status = Status.PASSED
    texts = ["".join(one.itertext()).strip("\n") or one.get("message", "") for one in reports]
    seen = (reports[0].get("message") or texts[0]).strip() if reports else ""
    if seen == "collection failure":
        seen += ": " + texts[0].rpartition("\n")[2].removeprefix("E").strip()
    if status.is_failure:
        streams = (
            one for one in case if one.tag in ("system-out", "system-err") and (one.text or "").strip()
        )
        texts += (f"{one.tag}:\n{shortened(one.text or '', _MOST_OUTPUT)}" for one in streams)
    seconds = case.get("time", "").replace(",", "")
    return Result(
        id="::".join(filter(None, [group, name or "unnamed"])),
        contract=group,
        status=status,
        detail=shortened(_COLOURS.sub("", "\n\n".join(texts)), _MOST_DETAIL),
        seen=_COLOURS.sub("", seen)[:1000],
        seconds=float(seconds) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", seconds) else 0.0,
    )


def _merged(first: Result, second: Result) -> Result:
    worse = max(first, second, key=lambda result: BEST_FIRST.index(result.status))
    if first.status is not second.status or first.detail == second.detail:
        return worse
    return msgspec.structs.replace(
        worse, detail=shortened(f"{first.detail}\n\n{second.detail}", _MOST_DETAIL)
    )


def _counts_failures(root: Element) -> bool:
    holders = [root, *root.iter("testsuite")]
    return any(
        re.fullmatch(r"[1-9]\d*", one.get(key, "")) for one in holders for key in ("failures", "errors")
    )


def _newest_time(suites: list[Element]) -> str | None:
    times = []
    for suite in suites:
        try:
            time = datetime.fromisoformat(suite.get("timestamp", ""))
        except ValueError:  # runners write all sorts here, and the file's own time will do
            continue
        times.append(time if time.tzinfo else time.replace(tzinfo=UTC))
    return max(times).isoformat() if times else None
