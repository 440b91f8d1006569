"""What the dashboard shows."""

import re

import pytest
from playwright.sync_api import expect

from ci.sample_runs import HOSTILE, bench_run, check_run, commit, gate_run, junit_run, our_timing, timing

SHOWN = HOSTILE.replace("\x1b[2J\x00\ud800", r"\x1b[2J\x00\ud800")
TIMES = "\N{MULTIPLICATION SIGN}"
LAPTOP = {"width": 1280, "height": 800}


def hover_over(page, point):
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator(".hoverlayer .hovertext")


def test_the_first_screen_says_what_fails_what_is_known_what_got_slower_and_who_is_faster(visit, history):
    page = visit(history, viewport=LAPTOP)
    assert page.title() == "(2) batchfeed"
    assert " ".join(page.locator(".lead").inner_text().split()) == (
        "1 check fails. 20 known failures remain. 1 case got slower. Cases against their peers: 3 faster"
    )
    for card, words in {
        "failing": "staging.rule-7",
        "known": "Dies of SIGSEGV. The handle unmaps the block",
        "slower": "+50.0%, from 1 ms to 1.5 ms",
        "peers": f"1.33{TIMES} faster than queue.Queue",
    }.items():
        first = page.locator(f"#{card} li").first
        expect(first).to_contain_text(words)
        expect(first).to_be_in_viewport(ratio=1)
    expect(page.locator(".tile .kind")).to_have_text(["passing", "failing"])


def test_one_click_shows_every_known_failures_reason(visit, history):
    page = visit(history)
    page.get_by_role("button", name="Show all 20").click()
    expect(page.locator("#known li:visible", has_text="It leaks.")).to_have_count(19)


def test_a_failure_leads_to_its_report(visit, history):
    page = visit(history)
    expect(page.locator(".detail pre:visible")).to_have_count(0)
    page.locator("#failing").get_by_text("staging.rule-7").click()
    expect(page.locator(".detail pre:visible")).to_be_in_viewport()
    expect(page.locator(".linked .changed")).to_have_text("was passed")


def test_a_projects_page_has_its_tests_and_the_gates_verdicts(visit, project):
    page = visit(project, viewport=LAPTOP)
    expect(page.locator("h1")).to_have_text("batchfeed")
    expect(page.locator("nav a")).to_have_text([re.compile("Summary"), "Tests", "Speed", "Trends"])
    for words in (
        "test_prefetcher",
        "the last batch is dropped",
        "grew most in Feed.collate",
        "slower than test_stack",
    ):
        expect(page.locator("#attention").get_by_text(words)).to_be_in_viewport()
    page.locator("#slower a").click()
    expect(page.locator(".linked")).to_contain_text("feed.py:41 grew from 200 µs to 700 µs")
    expect(page.locator(".linked [data-label='smallest visible']")).to_have_text("+6.0%")


def test_a_schedule_is_drawn_with_a_lane_for_each_thread(visit, project):
    page = visit(project)
    page.locator("#failing a").click()
    turns = page.locator(".schedule .turn")
    expect(turns.locator("> b")).to_have_text(["MainThread", "producer", "MainThread"])
    first, second, third = (turn.bounding_box() for turn in turns.all())
    assert first["x"] == third["x"] < second["x"] == page.locator(".threads b").last.bounding_box()["x"]
    assert first["y"] < second["y"] < third["y"]
    expect(turns.first.locator(".switch")).to_have_text("Forced switch: stopped before batch.mean()")
    expect(turns.last.locator(".fault")).to_have_text("raises AssertionError")


def test_what_is_not_offered_is_not_held_against_an_implementation(visit, report):
    statuses = {"staging.a": "passed", "staging.b": "unsupported"} | {
        f"engine.{n}": "unsupported" for n in range(50)
    }
    page = visit(report(check_run(statuses, implementation="queue"), bench_run([timing("test_a", 1)])))
    expect(page.locator(".tile .kind")).to_have_text("passing")
    expect(page.locator(".tile")).to_contain_text("Offers staging.")
    assert page.locator(".meter .passed").bounding_box() == page.locator(".meter").bounding_box()
    expect(page.locator(".rule code")).to_have_text(["staging.a"])
    expect(page.locator(".timings thead th")).to_have_text(["Case", "Median", "Middle half", "Rounds"])
    assert all(page.locator(".timings td").all_inner_texts())


def test_speed_tells_faster_from_slower_peers_from_limits_and_noise_from_neither(visit, report):
    fast = our_timing("a.fast", 0.4, peer=1, target=1 / 1.8, throughput={"value": 1 << 30, "unit": "B/s"})
    slow, noisy = (
        our_timing("a.slow", 331, peer=1, target=1 / 1.8),
        our_timing("a.noisy", 7.68e-3, peer=554e-6),
    )
    noisy["extra_info"]["ratios"][0]["ratio"] = 5.99
    fast["extra_info"]["ratios"].append(
        {"against": "memory copy", "kind": "limit", "seconds": 0.1, "ratio": 4}
    )
    page = visit(report(bench_run([fast, slow, noisy])))
    rows = page.locator(".timings tbody tr")
    expect(rows.locator(".peers b")).to_have_text(
        [f"2.5{TIMES} faster than", f"331{TIMES} slower than", f"5.99{TIMES} slower than"]
    )
    colours = rows.locator(".fill").evaluate_all(
        "all => all.map(one => getComputedStyle(one).backgroundColor)"
    )
    assert colours[0] != colours[1] == colours[2]
    expect(rows.first.locator(".limits")).to_contain_text(f"4{TIMES} the time of memory copy")
    expect(rows.get_by_text("noisy: ")).to_have_text(f"noisy: the medians give 13.9{TIMES} the time")
    expect(page.locator("#ratios > .explanation")).to_contain_text("median over those pairs")
    expect(rows.first).to_contain_text(f"2026-01-01 00:00 UTC, commit {commit(0)[:10]}")
    expect(rows.first.locator("[data-label=throughput], [data-label=memory]")).to_have_text(
        ["1 GiB/s", "3 MiB"]
    )
    expect(page.locator("#notes")).to_contain_text("the target is 0.556x")


@pytest.mark.parametrize("press", ["click", "Enter"])
def test_a_command_is_copied_with_one_click_or_key(visit, history, press):
    page = visit(history + "#check-engine.rule-3")
    button = page.locator(".copy:visible")
    button.click() if press == "click" else button.press(press)
    expect(button).to_have_text("Copied")
    page.get_by_label("Search").press("Control+V")
    expect(page.get_by_label("Search")).to_have_value(
        "tensorbaton check --impl 'my queue.py' --only engine.rule-3 --seed 0"
    )


def test_the_matrix_opens_from_the_keyboard(visit, history):
    page = visit(history)
    page.get_by_role("button", name=re.compile("staging$")).press("Enter")
    page.get_by_role("button", name="staging.rule-7").press("Enter")
    expect(page.locator(".detail pre:visible")).to_be_visible()


def test_a_trend_marks_its_step_and_names_commits_on_hover(visit, history):
    page = visit(history)
    page.locator("#slower").get_by_text("staging.put[size=100]").click()
    trend = page.locator(".linked")
    expect(trend.locator(".annotation-text")).to_have_text("▲ +50.0%")
    expect(trend).to_contain_text(f"{commit(19)[:10]}..{commit(20)[:10]}")
    expect(hover_over(page, trend.locator(".point").nth(25))).to_contain_text(commit(25)[:10])


def test_charts_are_drawn_only_when_they_are_seen(visit, history):
    page = visit(history + "#trends")
    drawn = page.locator(".trend .js-plotly-plot")
    expect(drawn).to_have_count(1)
    page.locator(".trend summary").last.click()
    expect(drawn).to_have_count(2)


def test_curves_show_peers_and_other_measures(visit, history):
    page = visit(history + "#scaling")
    expect(page.locator("#scaling .legendtext")).to_have_text(["reference", "queue.Queue"])
    expect(page.locator("#scaling .ytitle")).to_have_text("median time")
    for measure, title in {"throughput": "throughput, calls/s", "memory": "peak memory, MiB"}.items():
        page.get_by_label("Measure").select_option(measure)
        expect(page.locator("#scaling .ytitle")).to_have_text(title)


def test_a_tapped_point_names_its_commit_and_not_its_index(visit, history):
    page = visit(history + "#trends", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    box = page.locator(".trend .point").nth(13).bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_contain_text(commit(13)[:10])
    expect(page.locator(".axistext")).to_have_count(0)
    expect(page.locator(".trend .ytitle")).to_have_text("median time")


@pytest.mark.parametrize("width", [320, 390])
def test_a_failure_is_wrapped_on_a_phone_and_has_a_way_back(visit, project, width):
    page = visit(project, viewport={"width": width, "height": 600})
    page.locator("#failing a").click()
    text = page.locator(".detail pre:visible")
    assert text.evaluate("text => text.scrollWidth <= text.clientWidth")
    assert text.bounding_box()["width"] > 0.85 * width
    for part in page.locator(".turn, .command").all():
        assert part.evaluate("part => part.getBoundingClientRect().right") <= width
    expect(page.locator("nav a").last).to_be_in_viewport(ratio=1)
    page.locator("nav a").first.click()
    expect(page.locator(".lead")).to_be_in_viewport()


@pytest.mark.parametrize(("width", "implementations"), [(320, 2), (390, 10), (768, 10), (1280, 10)])
def test_every_result_is_in_view_without_sideways_scrolling(visit, report, width, implementations):
    checks = [
        check_run({"staging.a-rule-with-a-long-name": "failed"}, 0, f"implementation-{n}")
        for n in range(implementations)
    ]
    timings = [our_timing("staging.put", size, {"size": size}, peer=1) for size in (1, 2)]
    page = visit(
        report(*checks, bench_run(timings)) + "#conformance", viewport={"width": width, "height": 800}
    )
    marks = page.locator(".rule .mark")
    expect(marks).to_have_count(implementations)
    for mark in marks.all():
        expect(mark).to_be_in_viewport(ratio=0.99)
    page.locator("#scaling .chart").scroll_into_view_if_needed()
    expect(page.locator("#scaling .js-plotly-plot")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_dark_mode_follows_the_system_and_remembers_the_button(visit, history):
    page = visit(history + "#scaling", color_scheme="dark")
    chart = page.locator("#scaling .main-svg").first
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
    expect(chart).to_have_css("background-color", "rgb(24, 30, 39)")
    page.locator("#theme").click()
    chart.scroll_into_view_if_needed()
    expect(chart).to_have_css("background-color", "rgb(255, 255, 255)")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_statuses_differ_by_more_than_colour(visit, history):
    assert len(set(visit(history).locator(".legend .mark").all_inner_texts())) == 7


def test_a_single_run_claims_no_more_than_it_shows_and_says_how_to_get_more(visit, report):
    page = visit(report(bench_run([our_timing("a.b", 1e-3, peer=2e-3)])))
    expect(page.locator(".lead")).to_contain_text("Too few runs to tell what got slower.")
    expect(page.locator("footer")).to_contain_text("pytest --junitxml")
    expect(page.locator("#trends")).to_contain_text("tensorbaton record")


def test_users_text_stays_text(visit, report):
    def run(number):
        timings = [our_timing(HOSTILE, 1, {HOSTILE: size}, peer=1, implementation=HOSTILE) for size in (1, 2)]
        for one in timings:
            one["extra_info"]["ratios"][0] |= {"against": HOSTILE, "kind": HOSTILE}
            one["extra_info"]["throughput"]["unit"] = HOSTILE
        return bench_run(timings, number, cpu=HOSTILE) | {"commit_info": {"id": "<b>%{y}</b>"}}

    checks = check_run(
        {HOSTILE: "failed"}, 0, HOSTILE, HOSTILE + "<!-- plotly -->", error=HOSTILE, version=HOSTILE
    )
    markup = HOSTILE.partition("\x1b")[0]
    schedule = f"<i>   <u>\n---   ---\n!! {markup}\n\nReplay: pytest {markup}"
    tests = junit_run({f"{markup}::{markup}": "failure"}, message=markup, detail=schedule)
    gate = gate_run(
        {HOSTILE: 2}, 1, 0, note=HOSTILE, grew=[{"function": HOSTILE, "place": HOSTILE, "old": 1, "new": 2}]
    )
    page = visit(report(run(0), run(1), checks, tests, gate))
    expect(page.locator(".fault")).to_have_text(markup)
    page.locator("#failing [data-what=check] a").click()
    expect(page.locator(".detail pre")).to_have_text(SHOWN + "<!-- plotly -->")
    page.get_by_label("Implementation").select_option(index=1)
    page.locator("#scaling .chart").scroll_into_view_if_needed()
    expect(page.locator("#scaling .legendtext")).to_have_text([SHOWN, SHOWN])
    expect(page.locator("#scaling .xtitle")).to_have_text(SHOWN)
    page.locator(".trend .chart").first.scroll_into_view_if_needed()
    expect(hover_over(page, page.locator(".trend .point").first)).to_contain_text("<b>%{y}</b")
    assert page.evaluate("window.injected") is None
    expect(page.locator("img, i, u, a[href='#x']")).to_have_count(0)
