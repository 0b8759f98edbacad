"""Make a link of every day that a page names, unless `_toc.yml` leaves that day out."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from docutils import nodes
from sphinx import addnodes

from kestrel.course.manifest import DAYS, Day
from tools.book.places import heading_of, page_of
from tools.book.prose import link, splice, texts

NUMBER = r"\d+(?![A-Za-z\d_]|[.,]\d)"
RANGE = rf"{NUMBER}(?:\s+to\s+{NUMBER})?"
LIST = rf"{RANGE}(?:(?:,\s+{RANGE})*,?\s+(?:and|or)\s+{RANGE})?"
CHINESE_LIST = r"\d+(?:\s*[、和与及或至到]\s*(?:第\s*)?\d+)+"
WORDINGS = (  # each has one group: a number, or a list of them, which has a name
    rf"\b(?:day|appendix)\s+({NUMBER})",
    rf"\bdays\s+(?P<many>{LIST})",
    r"第\s*(\d+)\s*天",
    rf"第\s*(?P<many_days>{CHINESE_LIST})\s*天",
    rf"附录\s*(?P<many_appendices>{CHINESE_LIST})",
    rf"附录\s*({NUMBER})",
)
MENTION = re.compile("|".join(WORDINGS), re.I)
IN_A_COLUMN = re.compile(rf"(?:\bappendix\s+|附录\s*)?(?<![A-Za-z\d_])({NUMBER})", re.I)
HEADINGS = ("Day", "Days", "天")  # of a table's column, in which every number is a day


def mentions(text: str, pattern: re.Pattern[str] = MENTION) -> Iterator[tuple[int, int, Day]]:
    """The start and end of the words that name each day."""
    for found in pattern.finditer(text):
        if found.lastgroup:
            numbers = re.compile(NUMBER).finditer(text, *found.span(found.lastgroup))
            named = [(number.span(), int(number[0])) for number in numbers]
        else:
            named = [(found.span(), int(found[found.lastindex or 0]))]
        yield from ((*span, DAYS[number]) for span, number in named if number in DAYS)


def link_days(app: Any, page: nodes.document) -> None:
    for written in list(page.findall(addnodes.pending_xref)):
        name = PurePosixPath(written["reftarget"].partition("#")[0]).stem
        day = next((day for day in DAYS.values() if day.notebook == f"{name}.ipynb"), None)
        if day and page_of(day) not in app.env.found_docs:
            written.replace_self(
                written.children if written.astext() else nodes.Text(heading_of(day))
            )
    others = app.env.found_docs - {app.env.docname}
    for text in texts(page):
        pattern = IN_A_COLUMN if _column_of(text) in HEADINGS else MENTION
        links = [
            (start, end, link(app, text[start:end], page_of(day), title=heading_of(day)))
            for start, end, day in mentions(text, pattern)
            if page_of(day) in others
        ]
        splice(text, links)


def _column_of(node: nodes.Node) -> str:
    """The heading above a node that is in a table."""
    while node.parent and not isinstance(node, nodes.entry):
        node = node.parent
    if not node.parent or not (head := node.parent.parent.parent.next_node(nodes.thead)):
        return ""
    return head.next_node(nodes.row)[node.parent.index(node)].astext()


def setup(app: Any) -> None:
    app.connect("doctree-read", link_days)
