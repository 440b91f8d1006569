"""JUnit XML, in the dialect that GitLab, Jenkins and pytest share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from tensorbaton_ci.output.text import printable

OURS = r'<testsuites [^>]*name="tensorbaton"'

Outcome = Literal["passed", "failure", "error", "skipped"]


@dataclass(frozen=True)
class Entry:
    name: str
    outcome: Outcome
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


def document(suites: Mapping[str, Sequence[Entry]]) -> str:
    everything = [entry for entries in suites.values() for entry in entries]
    root = ElementTree.Element("testsuites", _totals(everything), name="tensorbaton")
    for title, entries in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(entries), name=title)
        for entry in entries:
            case = ElementTree.SubElement(
                suite, "testcase", classname=title, name=entry.name, time=f"{entry.seconds:.9f}"
            )
            if entry.outcome != "passed":
                ElementTree.SubElement(case, entry.outcome, message=entry.message).text = entry.detail
            elif entry.message:
                ElementTree.SubElement(case, "system-out").text = entry.message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(ElementTree.tostring(root, "unicode"))}\n'


def _totals(entries: Sequence[Entry]) -> dict[str, str]:
    outcomes = Counter(entry.outcome for entry in entries)
    return {
        "tests": str(len(entries)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "skipped": str(outcomes["skipped"]),
        "time": f"{sum(entry.seconds for entry in entries):.3f}",
    }
