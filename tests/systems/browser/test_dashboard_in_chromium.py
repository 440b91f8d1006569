"""The dashboard as a reader meets it. Set CHROMIUM if the browser is not `chromium` on PATH."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ci.sample_runs import HOSTILE, bench_run, check_run, commit, our_timing, save
from tensorbaton_ci.dashboard import write_report

expect.set_options(timeout=30_000)
SHOWN = HOSTILE.replace("\x1b[2J\x00\ud800", r"\x1b[2J\x00\ud800")


def report(folder, documents):
    for number, document in enumerate(documents):
        save(folder / f"{number}.json", document)
    return write_report([folder], folder).as_uri()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    def timings(run):
        for size in (1, 100, 10_000):
            slowed = 1.5 if size == 100 and run >= 20 else 1
            yield our_timing("staging.put", 1e-5 * size * slowed, {"size": size}, peer=2e-5 * size, target=1)
        yield from (our_timing(f"engine.push-{n}", 1e-4) for n in range(60))

    passing = {f"{contract}.rule-{n}": "passed" for contract in ("staging", "engine") for n in range(25)}
    documents = [bench_run(timings(run), run) for run in range(30)]
    documents += [check_run(passing, 0), check_run(passing, 0, "other")]
    documents.append(check_run(passing | {"staging.rule-7": "timeout"}, 1, "other", detail="x" * 400))
    return report(tmp_path_factory.mktemp("history"), documents)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens an address offline. Any script error, or request for a second file, fails the test."""
    pages, trouble = [], []

    def open_page(address, **settings):
        page = browser.new_page(offline=True, **settings)
        pages.append(page)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        page.goto(address, timeout=120_000)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def hover_over(page, point):
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator(".hoverlayer .hovertext")


def test_attention_comes_first_and_leads_to_the_detail(visit, history):
    page = visit(history)
    sections = page.locator("section").evaluate_all("all => all.map(one => one.id)")
    assert sections == ["attention", "conformance", "ratios", "scaling", "trends"]
    expect(page.locator("#attention .kind")).to_have_text(["new failure", "slower"])
    expect(page.locator(".detail pre")).to_be_hidden()
    page.locator("#attention").get_by_text("staging.rule-7").click()
    expect(page.locator(".detail pre")).to_be_in_viewport()
    expect(page.locator(".linked .changed")).to_have_text("was passed")


def test_the_matrix_opens_from_the_keyboard(visit, history):
    page = visit(history)
    page.get_by_role("button", name=re.compile("staging$")).press("Enter")
    page.get_by_role("button", name="staging.rule-7").press("Enter")
    expect(page.locator(".detail pre")).to_be_visible()


def test_a_trend_marks_its_step_and_names_commits_on_hover(visit, history):
    page = visit(history)
    page.locator("#attention").get_by_text("staging.put[size=100]").click()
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
    page.get_by_label("Measure").select_option("throughput")
    expect(page.locator("#scaling .ytitle")).to_have_text("calls/s")


def test_filters_reach_every_section_and_live_in_the_address(visit, history):
    page = visit(history)
    page.get_by_label("Contract").select_option("staging")
    page.get_by_label("Problems and changes").check()
    for view in (page, visit(page.url)):
        expect(view.locator(".rule:visible code")).to_have_text(["staging.rule-7"])
        expect(view.locator(".trend:visible .name code")).to_have_text(["staging.put[size=100]"])
    page.get_by_label("Filter by name").fill("no such name")
    expect(page.locator(".no-match:visible")).to_have_count(5)


def test_choosing_an_implementation_hides_the_others(visit, history):
    page = visit(history + "#?impl=other")
    expect(page.locator(".matrix thead th:visible")).to_have_text(["Rule", "other"])
    expect(page.locator(".trend:visible")).to_have_count(0)


def test_a_link_wins_over_a_filter_that_hides_its_target(visit, history):
    page = visit(history + "#check-engine.rule-20?contract=staging")
    expect(page.locator("[id='check-engine.rule-20']")).to_be_in_viewport()


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_needs_no_sideways_scrolling(visit, history, width):
    page = visit(history + "#check-staging.rule-7?contract=staging", viewport={"width": width, "height": 800})
    page.locator("#scaling .chart").scroll_into_view_if_needed()
    expect(page.locator("#scaling .js-plotly-plot")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".detail pre").bounding_box()["width"] < width


def test_dark_mode_follows_the_system_and_the_button(visit, history):
    page = visit(history + "#scaling", color_scheme="dark")
    chart = page.locator("#scaling .main-svg").first
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
    expect(chart).to_have_css("background-color", "rgb(24, 30, 39)")
    page.locator("#theme").click()
    chart.scroll_into_view_if_needed()
    expect(chart).to_have_css("background-color", "rgb(255, 255, 255)")


def test_statuses_differ_by_more_than_colour(visit, history):
    assert len(set(visit(history).locator(".legend .mark").all_inner_texts())) == 7


def test_a_single_run_says_how_to_get_more(visit, tmp_path):
    page = visit(report(tmp_path, [bench_run([our_timing("a.b", 1e-3, peer=2e-3)])]))
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    expect(page.locator("#conformance")).to_contain_text("tensorbaton check")
    expect(page.locator(".ratio")).to_contain_text(re.compile(r"0\.5.\s+queue\.Queue"))
    expect(page.locator("#trends")).to_contain_text("tensorbaton record")


def test_users_text_stays_text(visit, tmp_path):
    def run(number):
        timings = [our_timing(HOSTILE, 1, {HOSTILE: size}, peer=1, implementation=HOSTILE) for size in (1, 2)]
        for timing in timings:
            timing["extra_info"]["ratios"][0] |= {"against": HOSTILE, "kind": HOSTILE}
            timing["extra_info"]["throughput"]["unit"] = HOSTILE
        return bench_run(timings, number, cpu=HOSTILE) | {"commit_info": {"id": "<b>%{y}</b>"}}

    checks = check_run(
        {HOSTILE: "failed"}, 0, HOSTILE, HOSTILE + "<!-- plotly -->", error=HOSTILE, version=HOSTILE
    )
    page = visit(report(tmp_path, [run(0), run(1), checks]))
    page.locator("#attention .item a").click()
    expect(page.locator(".detail pre")).to_have_text(SHOWN + "<!-- plotly -->")
    page.get_by_label("Implementation").select_option(index=1)
    page.locator("#scaling .chart").scroll_into_view_if_needed()
    expect(page.locator("#scaling .legendtext")).to_have_text([SHOWN, SHOWN])
    expect(page.locator("#scaling .xtitle")).to_have_text(SHOWN)
    page.locator(".trend .chart").first.scroll_into_view_if_needed()
    expect(hover_over(page, page.locator(".trend .point").first)).to_contain_text("<b>%{y}</b")
    assert page.evaluate("window.injected") is None
    expect(page.locator("img, a[href='#x']")).to_have_count(0)
