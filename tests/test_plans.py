"""The teaching plans are even, respect what needs what, and are the ones in the book."""

import re
from statistics import mean

import pytest

from kestrel.course.manifest import DAYS, PARTS
from tools.address import ROOT
from tools.book.days import mentions
from tools.plans.courses import TERMS, THIRTY, term, weekend
from tools.plans.needs import (
    background,
    days_imported,
    needs,
    project_needs,
    terms_used,
    with_needs,
)
from tools.plans.pages import PAGES, PLACE, filled
from tools.plans.schedule import schedule
from tools.plans.tables import named, stand_ins, tables
from tools.plans.work import PROJECTS, chapter, project

each_term = pytest.mark.parametrize("weeks", TERMS)


@pytest.fixture(scope="module")
def written():
    return tables()


def rows(table):
    lines = [line for line in table.splitlines() if line.startswith("|")][2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def days_in(cell):
    ranges = re.findall(r"(\d+)(?: to (\d+))?", cell)
    return [day for first, last in ranges for day in range(int(first), int(last or first) + 1)]


def test_the_pages_have_every_table_as_it_is_now(written):
    pages = [path.read_text("utf-8") for path in PAGES]
    assert sorted(name for page in pages for name, _ in PLACE.findall(page)) == sorted(written)
    assert [filled(page, written) for page in pages] == pages, "Run `make plans`."


def test_a_table_replaces_only_what_is_between_its_comments():
    page = "Before\n<!-- plans: a -->\nold\n<!-- end -->\nAfter"
    assert filled(page, {"a": "new"}) == page.replace("old", "\nnew\n")
    with pytest.raises(ValueError, match="no table 'a'"):
        filled(page, {"b": "new"})
    with pytest.raises(ValueError, match="'b' has no `<!-- end -->`"):
        filled(f"<!-- plans: b -->\nProse\n{page}", {"a": "new", "b": "new"})


@each_term
def test_a_term_has_every_day_and_an_exam_and_no_heavy_week(weeks, written):
    *taught, exam = rows(written[f"{weeks} weeks"])
    assert (exam[0], exam[1], exam[-1]) == (str(weeks), "", "exam")
    assert [day for row in taught for day in days_in(row[1])] == list(range(1, 31))
    minutes, exercises = ([int(row[column]) for row in taught] for column in (4, 5))
    evenings = sum(len(project(each).evenings) for each in TERMS[weeks])
    total = sum(chapter(day).minutes for day in THIRTY) + 120 * evenings
    assert sum(minutes) == pytest.approx(total, abs=weeks / 2)
    assert max(minutes) <= 1.3 * mean([*minutes, 0])
    assert max(exercises) <= 1.5 * mean(exercises)


@each_term
def test_a_project_is_done_in_order_and_after_the_days_that_it_needs(weeks):
    done, evenings, due = set(), [], []
    for week in term(weeks):
        assert all(with_needs(project_needs(each)) <= done for each in week.due)
        done |= set(week.days)
        assert all(project_needs(*evening) <= done for evening in week.evenings)
        evenings += week.evenings
        due += week.due
    assert evenings == sorted(set(evenings))
    assert due == list(TERMS[weeks])


def test_the_weekend_fits_in_half_days_and_lacks_nothing():
    assert [half.minutes <= 200 for half in weekend()] == [True] * 4
    done = {1}
    for day in (day for half in weekend() for day in half.days):
        assert needs(day) <= done
        done.add(day)


def test_a_plan_that_cannot_be_made_is_refused():
    with pytest.raises(ValueError, match=r"Project 1 needs days \[5\]"):
        schedule([1, 2, 3, 4, 6], [1], 3)
    with pytest.raises(ValueError, match="among 4 weeks"):
        schedule([1, 2, 3], [], 4)


def test_what_the_projects_are_known_to_need():
    assert [len(project(each).evenings) for each in PROJECTS] == [4, 4, 4, 4, 5]
    assert 5 in project_needs(1) - project_needs(1, 1)  # its second evening is about the TLB
    assert 6 in project_needs(2)  # by a link that does not say "day 6"
    assert 14 in project_needs(3)  # by its bench alone
    assert {25, 28} <= project_needs(5)


def test_needs_background_and_passing_mentions():
    assert 21 in needs(22)  # "yesterday's batch"
    assert 20 in needs(24)  # from another part
    assert 16 in background(21) - needs(21)  # the online softmax, but none of its code
    assert 5 not in needs(27) | background(27)  # named once, for a page fault
    assert 1 not in needs(28) | background(28)  # only its stopwatch is imported
    assert with_needs([28]) == {1, 17, 18, 19, 20, 24, 27, 28}


def test_terms_and_imports_are_traced_to_their_days():
    assert terms_used("A set of block\ntables, and one block table.", 24) == {20: 1}
    assert terms_used("A block table.", 19) == {}
    code = ["%time pass\nfrom kestrel.engine import pool", "from kestrel.course import show"]
    assert days_imported(code) == {20}


def test_every_route_has_what_its_days_need(written):
    for goal, days, count, *_ in rows(written["routes"]):
        assert with_needs(days_in(days)) == set(days_in(days)), goal
        assert len(days_in(days)) == int(count)


def test_the_advice_on_dropping_a_day(written):
    advice = {int(day): also for day, also, _ in rows(written["dropping"])}
    assert [advice[day] for day in (4, 15)] == ["nothing", "nothing"]
    assert [advice[day] for day in (5, 25, 28)] == ["project 1", "project 5", "project 5"]
    assert 20 not in advice


@pytest.mark.parametrize(("number", "title"), list(enumerate(PARTS.values(), 1)))
def test_a_parts_page_names_all_that_it_takes_from_earlier_parts(number, title):
    days = {day for day in THIRTY if DAYS[day].part == title}
    taken = {earlier for day in days for earlier in needs(day) | background(day)} - days
    page = (ROOT / f"book/part{number}.md").read_text("utf-8")
    assert taken <= {day.number for *_, day in mentions(page)}


def test_what_is_set_in_a_browser(written):
    assert stand_ins(15) == (["rope_from_table"], ["texture_sample"])  # not the one in Triton
    assert stand_ins(12) == (["column_sums"], [])
    assert stand_ins(21) == ([], [])
    lost = [each.name for day in THIRTY for each in chapter(day).exercises if each.needs]
    for weeks in TERMS:
        table = rows(written[f"{weeks} weeks in a browser"])
        assert {int(row[0]) for row in table} == set(range(1, weeks))
        checks = " ".join(row[1] for row in table if row[1].startswith("check"))
        assert re.findall(r"`(\w+)`", checks) == lost


def test_days_are_named_so_that_the_site_links_them():
    assert [named(days) for days in ([], [3], [4, 3], [1, 2, 3])] == [
        *("", "day 3", "days 3 and 4", "days 1 to 3")
    ]
    assert [day.number for *_, day in mentions(named([1, 2, 3, 8, 9]))] == [1, 3, 8, 9]
