"""Share days and projects' evenings among weeks, as evenly as their order allows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import inf

from tools.plans.needs import project_needs
from tools.plans.work import MINUTES_AN_EVENING, chapter, project

MOST = 1.3  # times the mean
WAITING = 0.005  # the cost of putting an evening off a week, so that projects follow their days


@dataclass(frozen=True)
class Week:
    """Or half a day of the weekend."""

    days: tuple[int, ...]
    evenings: tuple[tuple[int, int], ...]  # each a project, and which of its evenings

    @property
    def minutes(self) -> float:
        reading = sum(chapter(day).minutes for day in self.days)
        return reading + MINUTES_AN_EVENING * len(self.evenings)

    @property
    def exercises(self) -> int:
        return sum(len(chapter(day).exercises) for day in self.days)

    @property
    def projects(self) -> list[int]:
        return sorted({number for number, _ in self.evenings})

    @property
    def due(self) -> list[int]:
        return [number for number, nth in self.evenings if nth == len(project(number).evenings)]


def schedule(days: Sequence[int], projects: Sequence[int], weeks: int, free: int = 0) -> list[Week]:
    """The plan whose minutes and exercises differ least from week to week.

    Every week has a new day, and at most one project, which goes on each week until it is due. An
    evening comes no sooner than the week of the last day that it needs, and a project is due in a
    later week than that. No week's minutes are over `MOST` times the mean, even if that takes in
    `free` more weeks, which have no work.
    """
    for number in projects:
        if missing := project_needs(number) - set(days):
            raise ValueError(f"Project {number} needs days {sorted(missing)}. Add them.")
    evenings = [(x, nth) for x in projects for nth, _ in enumerate(project(x).evenings, 1)]
    # How many days must be done before each evening.
    ready = list(accumulate((days.index(max(project_needs(*x))) + 1 for x in evenings), max))
    whole = Week(tuple(days), tuple(evenings))
    mean_minutes, mean_exercises = whole.minutes / weeks, whole.exercises / weeks
    most_minutes = MOST * whole.minutes / (weeks + free)

    @cache
    def best(day: int, evening: int, left: int) -> tuple[float, tuple[Week, ...]]:
        """The cost and the weeks of the rest, after so many days and evenings."""
        if not left:
            return (0 if (day, evening) == (len(days), len(evenings)) else inf), ()
        found: tuple[float, tuple[Week, ...]] = inf, ()
        is_begun = evening < len(evenings) and evenings[evening][1] > 1
        for next_day in range(day + 1, len(days) + 1):
            possible = bisect_right(ready, next_day)
            for next_evening in range(evening + is_begun, possible + 1):
                week = Week(tuple(days[day:next_day]), tuple(evenings[evening:next_evening]))
                if week.minutes > most_minutes or len(week.projects) > 1:
                    break
                if week.due and ready[next_evening - 1] > day:
                    break
                cost, rest = best(next_day, next_evening, left - 1)
                cost += (week.minutes / mean_minutes - 1) ** 2
                cost += (week.exercises / mean_exercises - 1) ** 2
                cost += WAITING * (possible - next_evening)
                if cost < found[0]:
                    found = cost, (week, *rest)
        return found

    cost, plan = best(0, 0, weeks)
    if cost == inf:
        raise ValueError(f"These days and projects cannot be shared evenly among {weeks} weeks.")
    return list(plan)
