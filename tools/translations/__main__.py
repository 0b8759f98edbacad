"""List the English that has no current Chinese, and the translations that break a rule."""

import argparse

from tools.translations.files import missing, updated, write
from tools.translations.rules import faults
from tools.translations.sources import files_by_catalogue


def main() -> None:
    parser = argparse.ArgumentParser(prog="make translations", description=__doc__)
    parser.add_argument("names", nargs="*", help="catalogues, such as day08; default: all")
    parser.add_argument("--update", action="store_true", help="add new messages to the catalogues")
    given = parser.parse_args()
    if unknown := set(given.names) - set(files_by_catalogue()):
        parser.error(f"There is no catalogue called {min(unknown)}.")
    lacking = total = 0
    for name in given.names or files_by_catalogue():
        catalogue = updated(name)
        wanted = missing(catalogue)
        for each in catalogue:
            if each in wanted:
                print(f"{name}.po: {'changed' if each.fuzzy else 'new'}: {each.id!r}")
            elif each.id:
                for fault in faults(str(each.id), str(each.string), each.user_comments):
                    print(f"{name}.po: the translation {fault}: {each.id!r}")
        lacking, total = lacking + len(wanted), total + len(catalogue)
        if given.update:
            write(name, catalogue)
    print(f"{lacking:,} of {total:,} messages have no current translation.")


if __name__ == "__main__":
    main()
