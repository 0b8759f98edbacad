"""Put each table in its page, between the comments `<!-- plans: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Mapping

from tools.address import ROOT

PAGES = [ROOT / "book" / name for name in ("plans.md", "routes.md", "teaching.md")]
PLACE = re.compile(r"^<!-- plans: ([^\n]+) -->\n(.*?)^<!-- end -->$", re.M | re.S)


def filled(page: str, tables: Mapping[str, str]) -> str:
    def fill(place: re.Match[str]) -> str:
        if (name := place[1]) not in tables:
            raise ValueError(f"There is no table {name!r}. There are: {', '.join(tables)}.")
        if "<!-- plans: " in place[2]:
            raise ValueError(f"The table {name!r} has no `<!-- end -->` after it.")
        return f"<!-- plans: {name} -->\n\n{tables[name]}\n\n<!-- end -->"

    return PLACE.sub(fill, page)
