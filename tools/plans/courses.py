"""What each plan and each route is for. The rest is worked out."""

from functools import cache

from kestrel.course.manifest import APPENDIX
from tools.plans.needs import with_needs
from tools.plans.schedule import Week, schedule

THIRTY = range(1, APPENDIX)
TERMS = {14: (1, 2, 3, 4, 5), 10: (1, 4)}  # the projects, by the weeks. The last week is the exam
HALF_DAYS = "Saturday morning", "Saturday afternoon", "Sunday morning", "Sunday afternoon"
WEEKEND = 3, 19, 20, 24, 27
ROUTES = {  # the days that give what is wanted. Those that they need are added
    "see the whole idea in a weekend": WEEKEND,
    "make numerical Python fast": range(1, 12),
    "write a fast matrix product": (2, 3, *range(7, 12)),
    "write GPU kernels in Triton": (1, 2, *range(12, 17)),
    "know how a transformer runs": (17, 18, 19),
    "understand vLLM": (*range(17, 25), 29, 30),
    "pay less for prompts to a hosted model": (19, 24, 25),
    "build a cache that survives crashes": (3, 24, 26, 27, 28),
}


@cache
def term(weeks: int) -> list[Week]:
    """Without the week of the exam."""
    return schedule(THIRTY, TERMS[weeks], weeks - 1, free=1)


@cache
def weekend() -> list[Week]:
    """Day 1 is done beforehand, since it downloads the model."""
    return schedule(sorted(with_needs(WEEKEND) - {1}), (), len(HALF_DAYS))
