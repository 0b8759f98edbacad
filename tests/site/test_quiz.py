"""The section "Test yourself", at the end of a day."""

import gzip
import json
import re

import pytest
from playwright.sync_api import expect
from site_axe import violations
from site_checks import CUT, RAW_MARKUP, SITE, anchors
from site_visit import PHONE, go, visit

from kestrel.course.manifest import DAYS
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of
from kestrel.course.quiz.variants import ON_THE_SITE, for_practice

DAY = 2
RIGHT, WRONG, NO_NUMBER = "That is right.", "That is not right.", "Type one number"


def path_of(day):
    return SITE / "notebooks" / DAYS[day].notebook.replace(".ipynb", ".html")


def question(page, is_choice):
    """The day's first of that kind: its box, and the variant that the page opens with."""
    firsts = [for_practice(each)[0] for each in generators_of(DAY)]
    place = [bool(each.options) for each in firsts].index(is_choice)
    return page.locator(".quiz").nth(place), firsts[place]


def verdict_on(box, typed):
    box.get_by_label("Your answer").fill(typed)
    box.get_by_label("Your answer").press("Enter")
    return box.get_by_role("status").inner_text()


def renew(box):
    box.get_by_role("button", name="New numbers").press("Enter")
    expect(box.locator(".quiz-asked")).to_be_focused()


@pytest.mark.parametrize("day", QUIZ_DAYS)
def test_every_variant_is_drawn_whole(day):
    page = path_of(day).read_text("utf-8")
    assert 'href="#test-yourself">Test yourself' in page
    files = re.findall(r'data-more="\.\./([^"]+)"', page)
    assert len(files) == len(generators_of(day))
    for name in files:
        more = json.loads((SITE / name).read_bytes())
        assert len(set(more["variants"])) == ON_THE_SITE - 1
        html = "".join(more["variants"])
        glyphs = anchors(path_of(day)) | set(re.findall(r'id="([^"]+)"', more["glyphs"]))
        assert set(re.findall(r'<use href="#([^"]+)"', html)) <= glyphs
        prose = re.sub(r"<(pre|code|svg|math)\b.*?</\1>|<[^>]*>", " ", html, flags=re.S)
        assert not RAW_MARKUP.findall(prose.replace("&lt;", "<").replace("&gt;", ">")), name


def test_a_sum_is_checked_and_a_slip_gets_its_cause_with_no_download(page):
    go(page, DAY)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    box, asked = question(page, is_choice=False)
    assert verdict_on(box, str(asked.answer)) == RIGHT
    for slip, why in asked.slips.items():
        assert verdict_on(box, str(slip)) == f"{WRONG}\n\n{why}"
    assert verdict_on(box, "-7").startswith(f"{WRONG} Try again")
    expect(box.locator("details p").first).to_be_hidden()
    box.locator("summary").press("Enter")
    expect(box.locator("details")).to_contain_text(f"The answer is {asked.answer:,}.")
    assert not [url for url in fetched if "font" not in url] and not page.workers


def test_a_number_is_read_as_people_write_it(page):
    go(page, DAY)
    box, _ = question(page, is_choice=False)
    wide = "".join(chr(ord(each) + 0xFEE0) for each in "1,024")
    for answer, within, said, typings in [
        (1024, 0, RIGHT, ["1,024", " 1 024 ", wide, "1024.0", "2048 / 2", "1.024e3"]),
        (0.375, 0, RIGHT, ["3/8", ".375", "0,375", "0。375"]),
        (-3, 0, RIGHT, ["-3", "\u22123"]),
        (200, 0.05, RIGHT, ["190", "210"]),
        (200, 0.05, WRONG, ["189.9", "211"]),
        (2**40, 0, WRONG, [str(2**40 + 1)]),
        (0, 0, NO_NUMBER, ["", " ", "0x0", "0 bytes", "0/", "0/0", "1/0", "0 0", "0/1/2", "1 1/2"]),
    ]:
        change = "(asked, values) => Object.assign(asked.dataset, values)"
        box.locator(".quiz-asked").evaluate(change, {"answer": answer, "within": within})
        assert [each for each in typings if not verdict_on(box, each).startswith(said)] == []


def test_a_choice_is_answered_from_the_keyboard(page):
    go(page, DAY)
    box, asked = question(page, is_choice=True)
    status = box.get_by_role("status")
    box.get_by_role("button", name="Check").press("Enter")
    expect(status).to_have_text("Choose an option first.")
    box.get_by_role("radio").first.press("Space")
    for option in asked.options:
        expect(status).to_be_empty()
        page.keyboard.press("Enter")
        expect(status).to_have_text(
            RIGHT if option == asked.answer else WRONG + asked.slips[option]
        )
        page.keyboard.press("ArrowDown")


def test_new_numbers_repeat_only_after_all_were_seen(page):
    go(page, DAY)
    box, first = question(page, is_choice=False)
    [drawn] = [for_practice(each) for each in generators_of(DAY) if each.__name__ == first.name]
    answers, seen = {each.text.replace("`", ""): each.answer for each in drawn}, []
    for _ in range(ON_THE_SITE + 1):
        seen.append(box.locator(".quiz-asked").inner_text())
        assert verdict_on(box, str(answers[seen[-1]])) == RIGHT
        renew(box)
    assert sorted(seen[:-1]) == sorted(answers) and seen[-1] != seen[-2]
    expect(box.get_by_label("Your answer")).to_have_value("")
    expect(box.get_by_role("status")).to_be_empty()


def test_a_failed_fetch_is_said_and_can_be_tried_again(page):
    go(page, DAY)
    box, _ = question(page, is_choice=False)
    page.route("**/quiz/*.json", lambda route: route.abort(), times=1)
    box.get_by_role("button", name="New numbers").click()
    expect(box.get_by_role("status")).to_contain_text("could not be fetched")
    page.trouble.clear()
    renew(box)


def test_it_is_accessible_on_a_phone_in_the_dark(browser, address):
    with visit(browser, address, color_scheme="dark", **PHONE) as page:
        go(page, DAY)
        for box in page.locator(".quiz").all():
            renew(box)
            box.get_by_role("button", name="Check").tap()
            box.locator("summary").tap()
        assert violations(page, "#test-yourself") == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not page.evaluate(CUT)


def test_the_first_variant_and_its_answer_need_no_script(browser, address):
    with visit(browser, address, java_script_enabled=False) as page:
        page.goto(f"{address}/notebooks/{path_of(DAY).name}")
        box, asked = question(page, is_choice=False)
        expect(box).to_contain_text(asked.text.replace("`", ""))
        box.locator("summary").press("Enter")
        expect(box.locator("details p").first).to_be_visible()


def test_search_does_not_index_it():
    pieces = (SITE / "_static/pagefind/fragment").iterdir()
    indexed = "".join(
        gzip.decompress(each.read_bytes()).decode(errors="replace") for each in pieces
    )
    assert "What to remember" in indexed
    assert not re.search("without looking back|The right option", indexed)
