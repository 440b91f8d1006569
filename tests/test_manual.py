"""The manual is current, its links lead somewhere, and its samples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tensorbaton_conformance.manual import pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SAMPLES = [
    pytest.param(sample, id=f"{page.name}-{number}")
    for page in PAGES
    for number, sample in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), 1)
]


@pytest.mark.parametrize(("name", "text"), pages().items(), ids=list(pages()))
def test_generated_pages_are_current(name, text):
    assert (ROOT / "docs" / name).read_text() == text, "run: python -m tensorbaton_conformance.manual docs"


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_runs(sample, tmp_path):
    is_test = re.search(r"^def test_", sample, re.M)
    (tmp_path / "sample.py").write_text(sample)
    command = [sys.executable, *(["-m", "pytest"] if is_test else []), "sample.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stdout + run.stderr


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_every_finding_is_listed():
    listed = set(re.findall(r"\(findings/(\w+\.py)\)", (ROOT / "docs" / "findings.md").read_text()))
    assert listed == {script.name for script in ROOT.glob("docs/findings/*.py")}
