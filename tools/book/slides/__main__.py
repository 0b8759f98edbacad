"""Build some decks without the rest of the site, in _build/slides/."""

import argparse

from kestrel.course.manifest import DAYS
from tools.book.places import BUILD
from tools.book.slides import FOLDER, write_decks

parser = argparse.ArgumentParser("python -m tools.book.slides", description=__doc__)
parser.add_argument("days", nargs="*", type=int, metavar="DAY", help="default: all")
numbers = parser.parse_args().days or list(DAYS)
if unknown := set(numbers) - DAYS.keys():
    parser.error(f"There is no day {min(unknown)}.")
write_decks([DAYS[number] for number in numbers], BUILD / FOLDER, "en")
print(f"Open {BUILD / FOLDER / 'index.html'}")
