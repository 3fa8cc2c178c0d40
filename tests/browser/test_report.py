"""The report in headless Chromium, which must be on PATH."""

import shutil

import pytest
import report_folders as folders
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
WIDE, NARROW = 1280, 390


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path_factory):
    """Opens a kind of folder's page. By the test's end it must have logged nothing and asked for nothing."""
    context, faults = browser.new_context(offline=True), []

    def open_(kind, width=WIDE):
        page, address = context.new_page(), (folders.made(kind, tmp_path_factory) / "report.html").as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_
    context.close()
    assert not faults


def tooltip(page, chart, mark):
    """The lines that show when the mouse is over a mark of a chart."""
    page.locator(chart).scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(0, 0)
    expect(page.locator(f"{chart} .hovertext")).to_have_count(0)
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
    expect(page.locator(f"{chart} .hovertext")).to_have_count(1)
    return page.locator(f"{chart} .hovertext .line").all_text_contents()


def ticks(page, selector):
    return page.locator(f"{selector} text").all_text_contents()


@pytest.mark.parametrize("kind", folders.KINDS)
def test_every_chart_is_drawn_and_the_page_fits_a_phone(opened, kind):
    page = opened(kind, NARROW)
    assert page.locator("h2").count()
    for chart in page.locator(".plot").all():
        assert chart.locator(".point, .hm image").count(), chart.get_attribute("id")
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW


def test_the_page_answers_its_questions_in_order(opened):
    page = opened(folders.demo)
    questions = ["What are the clusters?", "What changed, and when?", "Which sources went wrong?", "Can I trust it?"]
    assert page.locator("h2").all_text_contents() == questions
    charts = [chart.get_attribute("id") for chart in page.locator(".plot").all()]
    assert charts == ["subspaces", "sizes", "lanes", "missing-over-time", "map"]
    assert page.evaluate("document.documentElement.scrollWidth") == WIDE
    event = tooltip(page, "#sizes", page.locator("#sizes .scatterlayer .point").first) or ticks(page, ".hovertext")
    listed = [" ".join(text.split()).partition(": ")[0] for text in page.locator(".events li").all_text_contents()]
    assert event[0].replace(": ", " ") in listed  # the list goes on to name the columns


def test_names_stay_text_in_the_page_its_labels_and_its_tooltips(opened):
    page = opened(folders.awkward_names)
    assert set(page.locator("#missing-by-source code").all_text_contents()) == set(folders.AWKWARD)
    assert set(ticks(page, "#lanes .ytick")) == set(folders.AWKWARD)
    columns = ticks(page, "#subspaces .xtick")
    assert set(columns) >= set(folders.AWKWARD)
    dots = page.locator("#subspaces .point").all()[: len(columns)]
    assert {tooltip(page, "#subspaces", dot)[0] for dot in dots} >= set(folders.AWKWARD)
    dots = sorted(page.locator("#map .point").all(), key=lambda dot: dot.bounding_box()["y"])
    seen = {tooltip(page, "#map", dot)[1] for dot in dots[:6] + dots[-6:]}  # the others lie under a cluster's number
    assert len(seen) > 2
    assert seen <= set(folders.AWKWARD)
    assert tooltip(page, "#lanes", page.locator("#lanes .hm image"))[0] == ticks(page, "#lanes .ytick")[3]
    assert not page.locator(".plot a, code b, code i, code a").count()


def test_a_rejected_record_stays_text(opened):
    expect(opened(folders.some_rejects).locator("#rejected")).to_contain_text("<b>soon</b>")


def test_sources_can_be_paged_and_searched(opened):
    page = opened(folders.many_sources)
    lanes = page.locator("#lanes .ytick")
    expect(lanes).to_have_text([f"pump-{number}" for number in range(40)])
    page.get_by_role("button", name="Next").click(click_count=2)
    expect(lanes).to_have_text([f"pump-{number}" for number in range(80, 90)])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    page.get_by_label("Find a source").fill("nothing")
    expect(page.locator("#lane-count")).to_have_text("No such source")
    page.get_by_label("Find a source").fill("PUMP-77")
    expect(lanes).to_have_text(["pump-77"])


def test_a_cluster_has_one_colour_in_its_line_and_its_bars(opened):
    page = opened(folders.usual)
    keys = page.locator(".cluster").evaluate_all(
        "lines => lines.map(line => [+line.id.split('-')[1], line.querySelector('.key i').style.background])"
    )
    bars = page.locator("#sizes .bars .point:first-child path").evaluate_all("bars => bars.map(bar => bar.style.fill)")
    assert len(keys) > 3
    assert [colour for _, colour in sorted(keys)] == bars[: len(keys)]
