import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from sample_runs import HOSTILE, bench_run, check_run, our_timing, save, timing
from stored_commands import tensorbaton

from tensorbaton_ci.output.text import markdown_text

STATUSES = ["passed", "failed", "timeout", "crashed", "known", "unsupported", "not-run"]
TIMINGS = [
    our_timing("a.copy", 2e-3, {"size": 1}),
    our_timing("a.copy", 4e-3, {"size": 2}),
    timing("test_b", 1),
]


@pytest.fixture
def export(tmp_path):
    def run(option, *documents):
        for number, document in enumerate(documents):
            save(tmp_path / "runs" / f"{number}.json", document)
        status, output = tensorbaton("export", "runs", option, "exported", cwd=tmp_path)
        if status:
            raise ValueError(output)
        return (tmp_path / "exported").read_text("utf-8")

    return run


def test_junit_passes_only_what_passed(export):
    checks = check_run({f"a.{status}": status for status in STATUSES}, detail=HOSTILE)
    root = ElementTree.fromstring(
        export("--junit", checks, check_run({}, implementation="x", error="no import"))
    )
    outcomes = [case[0].tag for case in root.iter("testcase")]
    assert outcomes == ["system-out", "failure", "error", "error", "skipped", "skipped", "skipped", "error"]
    assert [root.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["8", "1", "3", "3"]
    assert root.find(".//failure").text.startswith("</script><img src=x")


def test_markdown_keeps_users_text_inert(export):
    detail = f"</pre></details>\n\n# heading\n```\n{HOSTILE}"
    checks = check_run({HOSTILE: "failed"}, implementation=HOSTILE, detail=detail)
    text = export("--markdown", checks, bench_run([timing(HOSTILE, 1)], cpu=HOSTILE))
    page = ElementTree.fromstring(f"<body>{MarkdownIt('js-default', {'html': True}).render(text)}</body>")
    ours = {
        "body",
        "h2",
        "p",
        "strong",
        "details",
        "summary",
        "pre",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert {element.tag for element in page.iter()} == ours
    assert page.find(".//pre").text.startswith("</pre></details>\n\n# heading\n```\n</script>")
    assert {len(row) for row in page.iter("tr")} == {7}


def test_markdown_makes_no_links_mentions_or_emoji():
    escaped = markdown_text("http://a.example www.a.example @team #1 :tada: test_a_b t.py::test_c")
    assert escaped == r"http\://a.example www\.a.example \@team \#1 \:tada: test_a_b t.py::test_c"


def test_markdown_fits_a_job_summary(export):
    checks = check_run({f"a.{n}": "failed" for n in range(300)}, detail="<" * 10_000)
    assert len(export("--markdown", checks).encode()) < 1 << 20


def test_github_benchmark_has_the_newest_medians(export):
    older = bench_run([our_timing("a.copy", 9, {"size": 1})], 0)
    entries = json.loads(export("--github-benchmark", older, bench_run(TIMINGS, 1)))
    assert [(entry["name"], entry["value"], entry["unit"]) for entry in entries] == [
        ("reference/a.copy[size=1]", 2e6, "ns"),
        ("reference/a.copy[size=2]", 4e6, "ns"),
        ("test_speed.py::test_b", 1e9, "ns"),
    ]


def test_bencher_v0(export):
    assert json.loads(export("--bencher-v0", bench_run(TIMINGS)))["reference/a.copy[size=1]"] == {
        "latency": pytest.approx({"value": 2e6, "lower_value": 2e6 / 1.01, "upper_value": 2.02e6}),
        "throughput": {"value": 500},
        "peak-memory": {"value": 3 << 20},
    }


def test_bencher_v1(export):
    results = json.loads(export("--bencher-v1", bench_run(TIMINGS)))
    variants = [
        (one["parameters"], one["measures"]["latency"]["value"]) for one in results["reference/a.copy"]
    ]
    assert variants == [({"size": 1}, 2e6), ({"size": 2}, 4e6)]
    assert list(results["test_speed.py::test_b"][0]) == ["measures"]


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([bench_run(TIMINGS), bench_run(TIMINGS, cpu="Other CPU")], "different machines"),
        ([check_run({"a.b": "passed"})], "no benchmarks"),
        ([bench_run(TIMINGS, xdist=True)], "xdist"),
    ],
)
def test_trackers_get_nothing_misleading(export, documents, cause):
    with pytest.raises(ValueError, match=cause):
        export("--bencher-v1", *documents)


def test_an_input_is_never_overwritten(tmp_path):
    path = save(tmp_path / "run.json", bench_run(TIMINGS))
    assert tensorbaton("export", "run.json", "--bencher-v0", path, cwd=tmp_path).status == 2
    assert json.loads(path.read_text()) == bench_run(TIMINGS)
