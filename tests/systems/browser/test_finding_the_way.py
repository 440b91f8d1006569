"""Filters, addresses, focus and the reader's place."""

import re

import pytest
from playwright.sync_api import expect


def top(page, selector):
    return page.locator(selector).bounding_box()["y"]


def settled(page):
    """After the next two frames, by when the browser has done any scrolling of its own."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("[scrollY, document.documentElement.scrollHeight]")


def test_filters_reach_every_section_and_live_in_the_address(visit, history):
    page = visit(history)
    page.get_by_label("Group").select_option("staging")
    page.get_by_label("Problems and changes").check()
    for view in (page, visit(page.url)):
        expect(view.locator(".rule:visible code")).to_have_text(["staging.rule-7"])
        expect(view.locator(".trend:visible .name code")).to_have_text(["staging.put[size=100]"])
    page.get_by_label("Search").fill("no such name")
    expect(page.locator(".no-match:visible")).to_have_count(4)
    expect(page.locator(".lead .filtered")).to_be_visible()


def test_back_undoes_one_filter(visit, history):
    page = visit(history)
    page.get_by_label("Group").select_option("engine")
    page.get_by_label("Search").press_sequentially("rule-1")
    page.get_by_label("Problems and changes").check()
    rows = page.locator(".rule:not(.out)")
    for count in (11, 11, 25):
        expect(rows).to_have_count(count)
        page.go_back()
        expect(page.get_by_label("Problems and changes")).not_to_be_checked()
    expect(rows).to_have_count(51)
    assert page.url == history
    page.go_forward()
    expect(page.get_by_label("Group")).to_have_value("engine")


def test_back_from_a_link_returns_to_the_place(visit, history):
    page = visit(history)
    page.locator("#failing a").click()
    assert settled(page)[0] > 0
    page.go_back()
    expect(page.locator("h1")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("section", "label", "value"), [("trends", "Group", "staging"), ("scaling", "Measure", "p99")]
)
def test_the_address_keeps_the_place_and_links_keep_the_filters(visit, history, section, label, value):
    page = visit(history)
    page.locator(f"#{section}").evaluate("section => section.scrollIntoView()")
    before = top(page, f"#{section}")
    page.get_by_label(label).select_option(value)
    for view in (page, visit(page.url)):
        settled(view)
        assert top(view, f"#{section}") == pytest.approx(before, abs=1)
        expect(view.get_by_label(label)).to_have_value(value)
        expect(view.locator("#trends h2 a")).to_have_attribute("href", re.compile(rf"#trends\?\w+={value}$"))


def test_one_implementations_problems_are_all_that_is_shown_and_counted(visit, history):
    page = visit(history + "#?impl=reference&notable=on")
    expect(page.locator(".item:visible code")).to_have_text(["staging.put[size=100]"])
    expect(page.locator(".rule:visible")).to_have_count(0)
    expect(page.locator("nav .count")).to_have_text("1")
    assert not re.search("fails\\.|known", page.locator(".lead").inner_text())

    page.get_by_label("Implementation").select_option("other")
    expect(page.locator(".matrix thead th:visible")).to_have_text(["Rule", "other"])
    expect(page.locator(".rule:visible")).to_have_count(21)
    expect(page.locator(".item:visible")).to_have_count(21)
    expect(page.locator(".contract small")).to_have_text(["1 rule", "20 rules"])
    expect(page.locator(".tile:visible .tally b:visible")).to_have_text(["1", "20"])
    expect(page.locator(".trend:visible")).to_have_count(0)


@pytest.mark.parametrize(
    ("words", "rules", "timings"),
    [
        ("failed", 21, 0),
        ("known", 20, 0),
        ("SIGSEGV", 1, 0),
        ("queue.Queue", 0, 3),
        ("failed-get", 1, 0),
        ("faster", 0, 3),
    ],
)
def test_a_search_finds_statuses_reasons_and_peers(visit, history, words, rules, timings):
    page = visit(history)
    page.get_by_label("Search").fill(words)
    expect(page.locator(".rule:visible")).to_have_count(rules)
    expect(page.locator(".timings tbody tr:visible")).to_have_count(timings)


def test_focus_follows_a_link(visit, history):
    page = visit(history)
    page.locator("#failing a").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="staging.rule-7")).to_be_focused()


def test_typing_does_not_move_the_page(visit, history):
    page = visit(history + "#trends")
    before = top(page, "#trends")
    page.get_by_label("Search").focus()
    for key in "staging.put":
        page.keyboard.press(key)
        settled(page)
        assert top(page, "#trends") == pytest.approx(before, abs=1)


def test_unticking_a_filter_leaves_the_page_as_it_was(visit, history):
    page = visit(history)
    page.get_by_role("button", name=re.compile("staging$")).click()
    page.locator("[id='check-staging.rule-20']").scroll_into_view_if_needed()
    before = settled(page)
    for _ in range(2):
        box = page.get_by_label("Problems and changes").bounding_box()
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        assert (settled(page) == before) != page.get_by_label("Problems and changes").is_checked()


@pytest.mark.parametrize("width", [390, 1280])
def test_a_tables_head_stays_in_view(visit, history, width):
    page = visit(history + "#check-engine.rule-20", viewport={"width": width, "height": 700})
    bar, head = page.locator(".bar").bounding_box(), page.locator(".matrix thead").bounding_box()
    assert head["y"] == pytest.approx(bar["height"], abs=1.5)
    assert top(page, ".linked") >= head["y"] + head["height"]


@pytest.mark.parametrize("width", [320, 768, 1024, 1280])
def test_the_bar_covers_no_heading(visit, history, width):
    page = visit(history + "#ratios", viewport={"width": width, "height": 700})
    assert 0 <= top(page, "#ratios h2") - page.locator(".bar").bounding_box()["height"] < 20


def test_the_filters_open_on_a_phone(visit, history):
    page = visit(history + "#trends", viewport={"width": 390, "height": 700})
    page.get_by_role("button", name="Filter").click()
    page.get_by_label("Group").select_option("staging")
    expect(page.locator(".trend:visible")).to_have_count(3)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".trend:visible")).to_have_count(63)


def test_an_unknown_value_in_the_address_is_named_and_ignored(visit, history):
    page = visit(history + "#?impl=gone&measure=weight")
    for label in ("Implementation", "Measure"):
        assert page.get_by_label(label).evaluate("menu => menu.selectedIndex") == 0
    expect(page.get_by_role("status")).to_contain_text("“gone” and “weight”")


def test_a_link_wins_over_a_filter_that_hides_its_target(visit, history):
    page = visit(history + "#check-engine.rule-20?contract=staging")
    expect(page.locator("[id='check-engine.rule-20']")).to_be_in_viewport()


def test_every_link_leads_somewhere(visit, history, project):
    for address in (history, project):
        script = "all => all.map(link => link.hash.slice(1)).filter(id => !document.getElementById(id))"
        assert visit(address).locator("a").evaluate_all(script) == []
