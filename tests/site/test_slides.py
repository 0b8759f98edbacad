"""The decks, as a lecturer uses them: with keys, on a projector, from a file and on paper."""

import re
import zipfile
from html import unescape

import pytest
from site_axe import violations
from site_checks import SITE
from site_visit import go, visit

from kestrel.course.manifest import DAYS

LEAST_TEXT, LEAST_LABEL = 17, 11  # pixels on the screen: words, and the labels inside a picture
# Every slide is laid out at once, with all its fragments. Turning to each would take minutes.
FAULTS = """([leastText, leastLabel]) => {
    const slides = [...document.querySelectorAll('.slides > section')], found = [];
    slides.forEach(slide => slide.style.setProperty('display', 'flex', 'important'));
    slides.forEach((slide, index) => {
        const say = what => found.push(`slide ${index + 1}: ${what}`);
        const edge = slide.getBoundingClientRect(), scale = edge.width / slide.offsetWidth;
        if (edge.left < -1 || edge.right > innerWidth + 1 || edge.bottom > innerHeight + 1)
            say('off the screen');
        for (const box of [slide, ...slide.querySelectorAll('.content, .body, pre')])
            if (box.scrollHeight > box.clientHeight + 4 || box.scrollWidth > box.clientWidth + 1)
                say('overflow');
        for (const node of slide.querySelectorAll('.content :is(p, li, td, pre, label)'))
            if (parseFloat(getComputedStyle(node).fontSize) * scale < leastText) say('small text');
        for (const svg of slide.querySelectorAll('.content svg[role=img]')) {
            const {width, height} = svg.getBoundingClientRect(), box = svg.viewBox.baseVal;
            const sizes = [...svg.querySelectorAll('text')]
                .map(text => parseFloat(getComputedStyle(text).fontSize)).sort((a, b) => a - b);
            const zoom = Math.min(width / box.width, height / box.height);
            const usual = sizes[sizes.length >> 1] * zoom;
            if (usual < leastLabel) say(`small labels, of ${usual.toFixed(1)} pixels`);
        }
    });
    return [...new Set(found)];
}"""
SHOWN = """() => [...document.querySelectorAll('.present .step')]
    .filter(step => step.checkVisibility({visibilityProperty: true}))
    .map(step => step.querySelector('.caption b').textContent)"""


def open_deck(page, day, edition=""):
    go(page, f"{edition}slides/day{day:02}")


def place(page):
    return int(page.inner_text(".slide-number-a"))


def turn_to(page, kind):
    """The first slide of that kind, by its address."""
    number = page.locator(f"section.{kind}").first.evaluate(
        "slide => [...slide.parentNode.children].indexOf(slide) + 1"
    )
    page.evaluate(f"location.hash = '#/{number - 1}'")
    page.wait_for_selector(f"section.{kind}.present")
    return number


def press(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


@pytest.mark.parametrize("edition", ["", "zh/"])
def test_every_slide_fits_and_can_be_read_on_the_smaller_projector(page, edition):
    """A slide has one layout, which is only scaled. So it fits the larger one too."""
    found, asked = [], []
    page.on("request", lambda sent: sent.url.startswith("data:") or asked.append(sent.url))
    page.set_viewport_size({"width": 1024, "height": 768})
    for day in DAYS:
        open_deck(page, day, edition)
        found += [
            f"day {day}, {fault}" for fault in page.evaluate(FAULTS, [LEAST_TEXT, LEAST_LABEL])
        ]
    assert found == []
    assert len(asked) == len(DAYS)  # each deck, and nothing else


def test_each_fault_is_seen_when_it_is_there(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    open_deck(page, 28)
    assert page.evaluate(FAULTS, [LEAST_TEXT, LEAST_LABEL]) == []
    for html, fault in [
        ("<p>A line</p>" * 30, "overflow"),
        (f'<p style="white-space:pre">{"wide " * 40}</p>', "overflow"),
        ('<p style="font-size:12px">Small</p>', "small text"),
        ('<svg role="img" viewBox="0 0 9000 90"><text>a</text></svg>', "small labels"),
    ]:
        page.eval_on_selector(".objectives .body", "(node, html) => node.innerHTML = html", html)
        [found] = page.evaluate(FAULTS, [LEAST_TEXT, LEAST_LABEL])
        assert found.startswith(f"slide 2: {fault}")


def test_the_answer_to_the_vote_waits_for_a_key(page):
    open_deck(page, 24)
    press(page, "PageDown", 2)
    assert "how many will it compute?" in page.inner_text(".present")
    assert page.locator(".present :is(.answer, .right)").count() == 0
    number = turn_to(page, "verdict")
    answer, colours = page.locator(".answer"), "xs => xs.map(x => getComputedStyle(x).borderColor)"
    assert not answer.is_visible()
    assert len(set(page.eval_on_selector_all(".present li", colours))) == 1
    press(page, "PageDown")
    answer.wait_for()
    assert place(page) == number and answer.inner_text().startswith("C.")
    assert len(set(page.eval_on_selector_all(".present li", colours))) == 2


@pytest.mark.parametrize(("on", "back"), [("PageDown", "PageUp"), ("ArrowRight", "ArrowLeft")])
def test_a_clicker_goes_through_a_stepper_and_out_of_it(page, on, back):
    open_deck(page, 28)
    number = turn_to(page, "steps")
    steps = page.locator(".present .step").count()
    for step in range(1, steps + 1):
        assert (place(page), page.evaluate(SHOWN)) == (number, [f"{step} of {steps}"])
        press(page, on)
    assert place(page) == number + 1
    press(page, back, 2)
    assert page.evaluate(SHOWN) == [f"{steps - 1} of {steps}"]
    press(page, "Alt+ArrowRight")
    assert place(page) == number + 1


def test_a_deck_from_the_zip_works_as_a_file_with_its_sliders_and_notes(browser, tmp_path):
    with zipfile.ZipFile(SITE / "slides/kestrel-slides.zip") as everything:
        assert len(everything.namelist()) == len(DAYS)
        everything.extract("kestrel-slides/day24.html", tmp_path)
    with visit(browser, (tmp_path / "kestrel-slides").as_uri(), offline=True) as page:
        go(page, "day24")
        number = turn_to(page, "sliders")
        frame, slider = page.locator(".present .frame"), page.locator(".present input").first
        first = frame.inner_html()
        slider.press("ArrowRight")
        assert (place(page), frame.inner_html() != first) == (number, True)
        slider.press("ArrowLeft")
        assert (place(page), frame.inner_html()) == (number, first)
        for key in ("End", "Home", "ArrowUp", "ArrowDown", "Space"):
            slider.press(key)
        assert place(page) == number
        setting = slider.input_value()
        press(page, "PageDown")
        press(page, "ArrowLeft")
        assert (place(page), slider.input_value()) == (number, setting)
        with page.expect_popup() as opening:
            press(page, "s")
        notes = opening.value.locator(".speaker-controls-notes")
        notes.get_by_text(page.text_content(".present .notes b")).wait_for()


@pytest.mark.parametrize("query", ["", "?print-pdf"])
def test_paper_has_a_page_for_each_slide_with_the_answer_and_one_frame(page, address, query):
    page.goto(f"{address}/slides/day24.html{query}#/5")
    page.wait_for_selector("html.alive", state="attached")
    pdf = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type\s*/Page\b", pdf)) == page.locator(".slides section").count()
    page.emulate_media(media="print")
    assert page.locator(".answer").is_visible()
    assert page.locator(".step:visible").count() == page.locator("section.steps").count() == 1
    assert page.locator(".notes:visible").count() == 0


def test_a_chapter_and_the_list_lead_to_the_decks(page):
    go(page, 24)
    page.get_by_role("link", name="Slides for a lecture").click()
    assert page.inner_text("h1") == DAYS[24].heading
    assert page.get_attribute("html", "lang") == "en"
    page.goto(f"{page.address}/slides/index.html")
    assert violations(page) == []
    links = page.eval_on_selector_all("a", "links => links.map(x => x.getAttribute('href'))")
    assert all((SITE / "slides" / link).is_file() for link in links)
    for day in DAYS.values():
        assert f"day{day.number:02}.html" in links
        chapter = (SITE / "notebooks" / day.notebook).with_suffix(".html").read_text("utf-8")
        assert f'href="../slides/day{day.number:02}.html"' in chapter


def triples(html):
    """Each three lines in a row of the code there."""
    for block in re.findall(r"<pre[^>]*>(.*?)</pre>", html, re.S):
        lines = unescape(re.sub(r"<[^>]*>", "", block)).splitlines()
        lines = [line.strip() for line in lines if line.strip() and "import " not in line]
        yield from zip(lines, lines[1:], lines[2:], strict=False)


def test_no_slide_has_code_that_its_chapter_folds():
    hidden_in_all = 0
    for day in DAYS.values():
        chapter = (SITE / "notebooks" / day.notebook).with_suffix(".html").read_text("utf-8")
        folds = re.compile(r"<details.*?</details>", re.S)
        hidden = set(triples("".join(folds.findall(chapter))))
        hidden -= set(triples(folds.sub("", chapter)))
        deck = (SITE / f"slides/day{day.number:02}.html").read_text("utf-8")
        assert hidden & set(triples(deck)) == set(), day.name
        hidden_in_all += len(hidden)
    assert hidden_in_all > 1000
