import pytest

from tensorbaton import FormatError
from tensorbaton_conformance.known_failures import (
    KnownFailure,
    read_known,
    rewrite_known,
    stale_entries,
)
from tensorbaton_conformance.results import Result, Status

FILE = """format = 1

# Reported to the makers.
[[known]]
id = "a.kept"
reason = "It loses données."

[[known]]
id = "a.racy"
reason = "A race."
intermittent = true

[[known]]
id = "a.mended"
reason = "No longer."

[[known]]
id = "a.renamed"
reason = "Gone."
"""


def result(id, status, seen=""):
    return Result(id=id, status=status, seen=seen)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.known.toml"


def test_a_file_saved_on_windows_reads_the_same(path):
    path.write_text(FILE, encoding="utf-8")
    clean = read_known(path)
    path.write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    assert read_known(path) == clean
    assert clean["a.racy"] == KnownFailure("a.racy", "A race.", True)


def test_rewriting_keeps_what_still_holds(path):
    path.write_text(FILE, encoding="utf-8")
    new = result("a.new", Status.CRASHED, 'it said "no"\nand more')
    results = [result("a.racy", Status.PASSED), result("a.mended", Status.PASSED), new]
    stale = stale_entries(read_known(path).values(), results, ["a.kept", "a.racy", "a.mended", "a.new"])
    assert stale == {"a.mended": "the check passes", "a.renamed": "there is no such check"}
    rewrite_known(path, results, stale)
    reasons = {entry.id: entry.reason for entry in read_known(path).values()}
    assert reasons == {"a.kept": "It loses données.", "a.racy": "A race.", "a.new": 'it said "no"'}
    assert "# Reported to the makers." in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.one\na.two\n", "not a known-failures file"),
        ("format = 2", "of format 1: Invalid enum value 2"),
        ('[[knwon]]\nid = "a"', "unknown field `knwon`"),
        ('[[known]]\nid = "a"', r"missing required field `reason` - at `\$.known\[0\]`"),
        ('[[known]]\nid = "a"\nreason = " "', "reason"),
        ('[[known]]\nid = "a"\nreason = "r"\nflaky = true', "unknown field `flaky`"),
        ('[[known]]\nid = "a"\nreason = "r"\nintermittent = "no"', "Expected `bool`, got `str`"),
        ('[[known]]\nid = "a"\nreason = "r"\n' * 2, "entry 2 lists a a second time"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(path, text, message):
    path.write_text(text)
    with pytest.raises(FormatError, match=f"mine.known.toml.*{message}"):
        read_known(path)
