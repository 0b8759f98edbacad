"""Gather single sentences, such as definitions, on to slides."""

from tools.book.slides.slide import Slide, bullets

MOST_POINTS, MOST_WORDS = 4, 72
SECONDS = 15


def gathered(slides: list[Slide]) -> list[Slide]:
    """Points that follow one another share a slide. A lone one joins its neighbour, if it can."""
    groups = _groups(slides)
    found: list[Slide] = []
    for group, following in zip(groups, [*groups[1:], []], strict=False):
        if (first := group[0]).kind != "point":
            found.append(first)
            continue
        before, after = (
            next((slide for slide in side if slide.heading == first.heading), None)
            for side in (found[-1:], following)
        )
        if before and before.below != first.body and before.below in first.body:  # it says more
            before.below = ""
        said = "".join(slide.above + slide.below for slide in (before, after) if slide)
        new = [point for point in group if point.body not in said]
        lone = new[0] if len(new) == 1 else None
        if not new and (neighbour := before or after):
            home = neighbour
        elif lone and before and lone.length <= before.room and _takes_a_caption(before):
            (home := before).below = lone.body
            home.room -= lone.length
        elif lone and after and lone.length <= after.room:
            (home := after).above = f"{lone.body} {after.above}".strip()
            home.room -= lone.length
        else:
            points = bullets([point.body for point in new])
            found.append(home := Slide("points", points, SECONDS, first.heading))
        notes = [note for point in group for note in point.notes]
        home.notes = notes + home.notes if home is after else home.notes + notes
        home.spoken += sum(point.spoken for point in group)
    return found


def _takes_a_caption(slide: Slide) -> bool:
    return slide.kind in ("figure", "steps", "sliders") and not slide.below


def _groups(slides: list[Slide]) -> list[list[Slide]]:
    groups: list[list[Slide]] = []
    for slide in slides:
        joined = [*(groups[-1] if groups else []), slide]
        are_alike = all((each.kind, each.heading) == ("point", slide.heading) for each in joined)
        fit = len(joined) <= MOST_POINTS and sum(each.length for each in joined) <= MOST_WORDS
        if groups and are_alike and fit:
            groups[-1] = joined
        else:
            groups.append([slide])
    return groups
