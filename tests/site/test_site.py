"""Every page, as a reader's browser sees it."""

import re

import pytest
from site_axe import violations
from site_checks import PAGES, ROOT, SITE, SUB_PATH, faults
from site_visit import go, visit

MOST_BYTES = 1_500_000  # with nothing compressed, and nothing in the browser's cache
PLACES = re.compile(r'<section [^>]*?id="([^"]+)"|id="((?:term|exercise)-[^"]+)"')
CROWDED = (
    '<svg role="img" aria-label="a"><text y="20">0.08</text><text x="9" y="22">0.41</text></svg>'
)
SHOWN = """stepper => [...stepper.querySelectorAll(':scope > .frame')]
    .filter(frame => frame.checkVisibility({visibilityProperty: true}))
    .map(frame => frame.firstElementChild.outerHTML)"""


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_light_sound_and_accessible_and_its_steppers_move(page, name):
    sizes = []
    page.on("response", lambda response: sizes.append(int(response.headers["content-length"])))
    go(page, name)
    assert [*faults(page), *violations(page)] == []
    assert sum(sizes) < MOST_BYTES
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    assert violations(page, only_contrast=True) == []
    for stepper in page.locator(".stepper").all():
        [first] = stepper.evaluate(SHOWN)
        stepper.get_by_role("button", name="Next").click()
        assert stepper.locator("output").inner_text() == "2"
        stepper.get_by_role("button", name="Back").click()
        assert stepper.evaluate(SHOWN) == [first]
        stepper.get_by_role("slider").press("End")
        [last] = stepper.evaluate(SHOWN)
        assert last != first
    if name.startswith("notebooks/"):
        assert page.locator("p.colab").inner_text().startswith("Open in Colab")
        assert page.locator(".opening").get_by_role("link", name="Set-up").count() == 1
        assert page.locator(".kestrel svg").count() >= 3
        assert page.locator(".exercise .cm-editor").count() == page.locator(".exercise").count() > 1
    assert not page.workers


@pytest.mark.parametrize("name", [name for name in PAGES if not name.startswith("docs/")])
def test_a_chinese_page_is_light_and_sound_and_has_the_english_pages_places(page, name):
    sizes = []
    page.on("response", lambda response: sizes.append(int(response.headers["content-length"])))
    go(page, f"zh/{name}")
    assert list(faults(page)) == []
    assert sum(sizes) < MOST_BYTES
    english, chinese = (
        PLACES.findall((SITE / each / f"{name}.html").read_text("utf-8")) for each in ("", "zh")
    )
    assert sorted(chinese) == sorted(english)


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<a href="nowhere.html">a</a>', "broken link"),
        ('<a href="/book/setup.html">a</a>', "broken link"),
        ('<a href="#nothing">a</a>', "broken link"),
        ('<img alt="a" src="data:,">', "missing image"),
        ("<pre>Traceback (most recent call last)</pre>", "traceback"),
        ("<p>It is **bold** here</p>", "raw markup"),
        ("<p>It is $n^2$ here</p>", "raw markup"),
        (f"<pre>{ROOT}/kestrel/llm.py</pre>", "path of this machine"),
        ('<div class="cell_output"><div></div></div>', "blank output"),
        ('<div class="cell_output">a<script type="widget-view"></script></div>', "blank output"),
        ('<p style="width:600px">a</p>', "sideways scroll"),
        (f'<pre style="white-space:pre">{"a " * 60}</pre>', "code or a formula is cut"),
        (CROWDED, "overprinted label"),
        ('<p class="caption"><b>Step 1. </b>Step 1. A line</p>', "caption numbered twice"),
        ('<p style="color:#eee">Pale words</p>', "color-contrast"),
    ],
    ids=lambda value: value if value[0] != "<" else "",
)
def test_each_fault_is_seen_when_it_is_there(page, html, fault):
    go(page, "book/part6")
    page.eval_on_selector("article", "(node, html) => node.innerHTML += html", html)
    assert any(found.startswith(fault) for found in [*faults(page), *violations(page, "article")])


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("fetch('http://elsewhere.invalid/').catch(() => {})", "Requests left the site"),
        ("console.error('wrong')", "The console is not clean"),
    ],
)
def test_a_visit_fails_on_an_outside_request_or_an_error(browser, address, script, said):
    with pytest.raises(AssertionError, match=said), visit(browser, address) as page:
        go(page, "book/part6")
        page.evaluate(script)


def test_the_front_page_leads_to_every_chapter(page, address):
    page.goto(f"{address}/")
    page.wait_for_selector(".day-map")
    links = page.eval_on_selector_all(".days a", "links => links.map(link => link.pathname)")
    assert links == [f"{SUB_PATH}/{name}.html" for name in PAGES if name.startswith("notebooks/")]
