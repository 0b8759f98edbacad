"""The picture that opens a chapter: the package so far, with today's modules lit."""

from html import escape
from itertools import groupby

from kestrel.course.display.palette import FOCUS, MONO, OURS, PLAIN
from kestrel.course.display.picture import Picture
from kestrel.course.manifest import APPENDIX, DAYS, PARTS, Module, modules


def package_map(day: int) -> Picture:
    built = [module for module in modules().values() if module.day <= day]
    born = {_folder(m): m.day for m in sorted(built, key=lambda m: -m.day)}
    built.sort(key=lambda m: (born[_folder(m)], _folder(m), m.day))
    rows = "".join(
        f'<div style="opacity:.8">{folder}/</div>'
        f"<div>{' '.join(_chip(m, day) for m in group)}</div>"
        for folder, group in groupby(built, _folder)
    )
    new = [module.name for module in built if module.day == day]
    note = "today's modules are lit" if new else "today uses what is there"
    return Picture(
        f"The package on day {day}. New today: {', '.join(new) or 'nothing'}.",
        f'{_progress(day)}<div style="font-size:.85em;margin:.4em 0">Part {DAYS[day].part}. '
        f"The <code>kestrel</code> package so far; {note}.</div>"
        f'<div style="display:grid;grid-template-columns:auto 1fr;gap:0 .8em;'
        f'font:11.5px/1.9 {MONO}">{rows}</div>',
    )


def _folder(module: Module) -> str:
    return "/".join(module.name.split(".")[1:-1])


def _chip(module: Module, day: int) -> str:
    lit = f"{FOCUS}55;font-weight:bold;outline:1px solid {FOCUS}"
    return (
        f'<span translate="no" title="Day {module.day}: {escape(module.job)}" '
        f'style="padding:1px 5px;border-radius:3px;'
        f'background:{lit if module.day == day else PLAIN + "26"}">'
        f"{module.path.stem}</span>"
    )


def _progress(day: int) -> str:
    ticks = "".join(
        f'<span title="{DAYS[n].heading}" style="flex:1;height:7px;border-radius:2px;'
        f"margin-left:{6 if n in PARTS and n > 1 else 0}px;"
        f'background:{FOCUS if n == day else OURS if n < day else PLAIN + "40"}"></span>'
        for n in range(1, APPENDIX)
    )
    return f'<div style="display:flex;gap:2px">{ticks}</div>'
