"""The sliders, and the book on a phone, in the dark theme and on paper."""

import json
import math
import re

import pytest
from playwright.sync_api import expect
from site_axe import violations
from site_checks import PAGES, ROOT, SITE
from site_figures import OVERPRINTED, TICKS
from site_visit import PHONE, go, visit

SLIDERS = {
    name: count
    for name in PAGES
    if name.startswith("notebooks/")
    for cells in [json.loads((ROOT / f"{name}.ipynb").read_bytes())["cells"]]
    if (count := sum("Knobs(" in "".join(c["source"]) for c in cells if c["cell_type"] == "code"))
}
EVERY_FRAME = f"""(holder, frames) => frames.map(html => {{
    holder.innerHTML = html;
    return [({TICKS})(holder), ({OVERPRINTED})(holder)];
}})"""
LIGHTNESS = """(nodes, property) => nodes.filter(node => node.checkVisibility())
    .map(node => getComputedStyle(node)[property].match(/[\\d.]+/g).slice(0, 3))
    .map(channels => Math.min(...channels))"""


def picture(frame):
    return re.sub(r'id="[^"]*"|#[\w-]+[)"]', "", frame.inner_html())


@pytest.mark.parametrize("name", SLIDERS)
def test_every_slider_changes_its_picture_on_one_scale_with_labels_apart(page, name):
    go(page, name)
    assert page.locator(".knobs").count() == SLIDERS[name]
    for knobs in page.locator(".knobs").all():
        frame, sliders = knobs.locator("> .frame"), knobs.locator("> .slider input").all()
        for slider in sliders:
            start, seen = slider.input_value(), {picture(frame)}
            for position in [*map(str, range(int(slider.get_attribute("max")) + 1)), start]:
                slider.fill(position)
                number = 0
                for each in sliders:
                    number = number * (int(each.get_attribute("max")) + 1) + int(each.input_value())
                expect(frame).to_have_attribute("data-number", str(number))
                seen.add(picture(frame))
            assert len(seen) > 1
        count = math.prod(int(slider.get_attribute("max")) + 1 for slider in sliders)
        folder = SITE / "_static/frames" / knobs.get_attribute("data-frames")
        frames = [(folder / f"{number}.html").read_text("utf-8") for number in range(count)]
        ticks, overprinted = zip(*frame.evaluate(EVERY_FRAME, frames), strict=True)
        assert all(each == ticks[0] for each in ticks)
        assert bool(ticks[0]) == ("<use" in frames[0])
        assert not any(overprinted)


@pytest.mark.parametrize("day", [8, 13])
def test_after_back_each_thumb_agrees_with_its_picture(page, day):
    def states():
        thumbs = [slider.input_value() for slider in page.get_by_role("slider").all()]
        return thumbs, picture(frame), page.locator(".stepper output").all_inner_texts()

    go(page, day)
    frame = page.locator(".knobs > .frame")
    first = states()
    for slider in page.get_by_role("slider").all():
        slider.press("End")
    expect(frame).to_have_attribute("data-number", re.compile("."))
    moved = states()
    page.locator("a.right-next").click()
    page.wait_for_url(f"**/day{day + 1:02}*")
    page.go_back()
    page.wait_for_selector("html.alive", state="attached")
    assert states() in (first, moved)  # the second, if the browser kept the page alive


def test_a_slider_moves_by_keyboard_and_a_measured_one_names_the_machine(page):
    go(page, 1)
    knobs = page.locator(".knobs").last
    slider = knobs.get_by_role("slider").first
    before = slider.get_attribute("aria-valuetext"), picture(knobs.locator("> .frame"))
    slider.press("End")
    expect(knobs.locator("> .frame[data-number]")).to_be_visible()
    assert slider.get_attribute("aria-valuetext") != before[0]
    assert picture(knobs.locator("> .frame")) != before[1]
    assert re.search(r"the machine that built this book: \w.*CPUs: \d", knobs.inner_text())


def test_the_contents_show_the_current_day(page):
    for day in 1, 12, 30, 2:
        go(page, day)
        expect(page.locator(".bd-docs-nav a.current")).to_be_in_viewport()


@pytest.mark.parametrize("day", [2, 12])
def test_on_a_phone_a_figure_is_enlarged_by_a_tap(browser, address, day):
    with visit(browser, address, **PHONE) as page:
        go(page, day)
        assert violations(page) == []
        figure = page.locator(".cell_output svg[role=img]").first
        figure.tap()
        large = page.get_by_role("dialog").locator("svg")
        assert large.get_attribute("aria-label") == figure.get_attribute("aria-label")
        assert large.bounding_box()["width"] > 2 * figure.bounding_box()["width"] - 20
        assert violations(page, "dialog.enlarged") == []
        page.get_by_role("button", name="Close").tap()
        page.get_by_role("button", name="Enlarge").last.tap()
        page.keyboard.press("Escape")
        page.locator(".primary-toggle").tap()
        expect(page.locator(".bd-docs-nav a.current")).to_be_in_viewport()


def test_a_formula_is_broken_into_lines_on_a_phone_and_can_be_heard(page):
    go(page, 2)
    formula = page.locator("div.formula").first
    tall = formula.bounding_box()["height"]
    page.set_viewport_size(PHONE["viewport"])
    assert formula.bounding_box()["height"] > 1.2 * tall
    assert formula.locator("math *").count() > 3


@pytest.mark.parametrize("day", [27, 28])
def test_the_dark_theme_has_light_ink_on_the_screen_and_dark_ink_on_paper(page, day):
    page.emulate_media(color_scheme="dark")
    go(page, day)
    labels, words = page.locator(".kestrel svg text"), page.locator("article :is(p, h2, td, span)")
    assert labels.evaluate_all(LIGHTNESS, "fill")[0] > 180
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 900})
    assert max(labels.evaluate_all(LIGHTNESS, "fill")) < 160
    assert max(words.evaluate_all(LIGHTNESS, "color")) < 160
    assert page.locator("article :is(button, input):visible").count() == 0
    cut = "all => all.filter(node => node.scrollWidth > node.clientWidth + 1).length"
    assert page.locator("article pre").evaluate_all(cut) == 0


def test_on_paper_a_caption_has_its_number_once(page):
    go(page, 7)
    page.emulate_media(media="print")
    captions = page.locator(".stepper .caption").all_inner_texts()
    numbers = [re.findall(r"Step (\d+)\.", caption) for caption in captions]
    assert numbers == [[str(i + 1)] for i in range(len(captions))] != []
