"""The plans as Markdown. Cells are short and regular, since each is translated by itself."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import mean

from kestrel.course.manifest import DAYS, PARTS
from kestrel.course.page.measuring.run import EXPERIMENTS
from tools.plans.courses import HALF_DAYS, ROUTES, TERMS, THIRTY, term, weekend
from tools.plans.needs import background, background_of, needs, project_needs, with_needs
from tools.plans.schedule import Week
from tools.plans.work import PROJECTS, chapter


def tables() -> dict[str, str]:
    """By the name with which a page asks for each."""
    found = {
        "weekend": _weekend(),
        "weekend in a browser": _in_a_browser("When", HALF_DAYS, weekend()),
        "days": _days(),
        "projects": _projects(),
        "dropping": _dropping(),
        "routes": _routes(),
        "parts": _parts(),
    }
    for weeks in TERMS:
        found[f"{weeks} weeks"] = _term(term(weeks))
        found[f"{weeks} weeks in a browser"] = _in_a_browser("Week", range(1, weeks), term(weeks))
    return found


def numbers(days: Iterable[int]) -> list[str]:
    """Three or more in a row become one item, such as "1 to 3"."""
    items = []
    for _, group in groupby(enumerate(sorted(days)), lambda each: each[1] - each[0]):
        run = [str(day) for _, day in group]
        items += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return items


def named(days: Iterable[int]) -> str:
    """Such as "days 1 to 3 and 8", which the site links in any column."""
    match numbers(days):
        case []:
            return ""
        case [one]:
            return f"day {one}" if one.isdigit() else f"days {one}"
        case items:
            return f"days {', '.join(items[:-1])} and {items[-1]}"


def stand_ins(day: int) -> tuple[list[str], list[str]]:
    """The main path's exercises that a page cannot check, and at most as many that it can."""
    lost = [each.name for each in chapter(day).exercises if each.needs]
    return lost, [each.name for each in chapter(day).optional if not each.needs][: len(lost)]


def _term(weeks: Sequence[Week]) -> str:
    rows: list[Sequence[object]] = []
    for number, week in enumerate(weeks, 1):
        work = "".join(_project(each) for each in week.projects)
        evenings = ", ".join(str(nth) for _, nth in week.evenings)
        optional = sum(len(chapter(day).optional) for day in week.days)
        due = "".join(f"project {each}" for each in week.due)
        load = round(week.minutes), week.exercises, optional
        rows.append([number, _listed(week.days), work, evenings, *load, due])
    rows.append([len(weeks) + 1, *[""] * 6, "exam"])
    header = "Week", "Days", "Project", "Its evenings", "Minutes", "Exercises", "Optional", "Due"
    usual, most = mean(x.minutes for x in weeks), max(x.minutes for x in weeks)
    return (
        f"{_table(header, rows)}\n\nThe mean is {usual:.0f} minutes, and the longest week takes "
        f"{most / usual:.2f} times that. With the exam's week in the mean, it takes "
        f"{most / usual * (len(weeks) + 1) / len(weeks):.2f} times."
    )


def _weekend() -> str:
    rows = [
        [when, _listed(half.days), round(half.minutes), half.exercises]
        for when, half in zip(HALF_DAYS, weekend(), strict=True)
    ]
    borrowed = named(background_of([1, *(day for half in weekend() for day in half.days)]))
    table = _table(["When", "Days", "Minutes", "Exercises"], rows)
    return f"{table}\n\nBe ready to explain an idea or two from {borrowed}."


def _in_a_browser(heading: str, labels: Iterable[object], weeks: Sequence[Week]) -> str:
    """A row for each thing that a browser cannot do."""
    rows: list[Sequence[object]] = []
    for label, week in zip(labels, weeks, strict=True):
        measured = {day for day in week.days if day in EXPERIMENTS}
        others = set(week.days) - measured
        for days, button in (measured, '"Measure this machine"'), (others, '"Test yourself"'):
            if days:
                rows.append([label, "run the cells", _listed(days), button])
        for day in week.days:
            if kernels := [x.name for x in chapter(day).exercises if not x.needs and x.compiles]:
                rows.append([label, f"compile {_code(kernels)}", day, "the page's check of values"])
            lost, spare = map(_code, stand_ins(day))
            if lost:
                rows.append([label, f"check {lost}", day, spare or '"Test yourself"'])
        rows += [[label, f"run project {each}", "", "Colab"] for each in week.projects]
    return _table([heading, "A browser cannot", "Days", "Set instead"], rows)


def _days() -> str:
    rows = [
        [
            day,
            named(needs(day)),
            named(background(day)),
            named(later for later in THIRTY if day in with_needs([later]) - {later}),
        ]
        for day in DAYS
    ]
    return _table(["Day", "Needs", "Background", "Needed by"], rows)


def _projects() -> str:
    rows = [
        [_project(each), named(days := project_needs(each)), named(with_needs(days) - days)]
        for each in PROJECTS
    ]
    return _table(["Project", "Needs", "And through those"], rows)


def _dropping() -> str:
    rows = []
    for day in THIRTY:
        if not any(day in needs(later) for later in THIRTY):
            projects = [f"project {each}" for each in PROJECTS if day in project_needs(each)]
            appendices = [f"appendix {x}" for x in DAYS if x not in THIRTY and day in needs(x)]
            leaning = named(later for later in THIRTY if day in background(later))
            rows.append([day, ", ".join(projects + appendices) or "nothing", leaning])
    return _table(["Day", "Drop with it", "Background for"], rows)


def _routes() -> str:
    rows = []
    for goal, wanted in ROUTES.items():
        days = with_needs(wanted)
        hours = round(sum(chapter(day).minutes for day in days) / 60)
        rows.append([goal, _listed(days), len(days), hours, named(background_of(days))])
    return _table(["You want to", "Days", "How many", "Hours", "Background"], rows)


def _parts() -> str:
    rows = []
    for number, title in enumerate(PARTS.values(), 1):
        days = {day for day in THIRTY if DAYS[day].part == title}
        needed = {earlier for day in days for earlier in needs(day)} - days
        borrowed = background_of(days) - needed
        rows.append([f"[{title}](part{number}.md)", named(needed) or "nothing", named(borrowed)])
    return _table(["Part", "Needs", "Background"], rows)


def _project(number: int) -> str:
    return f"[project {number}](project{number}.md)"


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _listed(days: Iterable[int]) -> str:
    return ", ".join(numbers(days))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    first, *rest = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([first, "|" + "---|" * len(header), *rest])
