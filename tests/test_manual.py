"""The manual is current, its links lead somewhere, and its samples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual import pages, public_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SAMPLES = [
    pytest.param(sample, id=f"{page.name}-{number}")
    for page in PAGES
    for number, sample in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), 1)
]


def test_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert stale == [], "run: python tools/manual.py"


def test_every_public_name_has_a_docstring():
    assert [name for name, value in public_names() if not value.__doc__] == []


def test_the_readme_shows_the_report_as_it_is_printed(tmp_path):
    sample, shown = re.findall(r"^```(?:py|text)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    (tmp_path / "test_log.py").write_text(sample)
    command = [sys.executable, "-m", "pytest", "test_log.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert run.returncode == 1
    if sys.version_info < (3, 12):  # other versions number their places differently
        assert shown.rstrip(".\n") in run.stdout
    assert ">> stopped before" in run.stdout


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_runs(sample, tmp_path):
    is_test = re.search(r"^def test_", sample, re.M)
    (tmp_path / "sample.py").write_text(sample)
    command = [sys.executable, *(["-m", "pytest"] if is_test else []), "sample.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stdout + run.stderr


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower().replace("\\", "")).replace(" ", "-") for title in titles}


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
    assert [page.name for page in PAGES[2:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_finding_is_listed():
    listed = set(re.findall(r"/findings/(\w+\.py)\)", (ROOT / "docs/reference/findings.md").read_text()))
    assert listed == {script.name for script in ROOT.glob("docs/findings/*.py")}
