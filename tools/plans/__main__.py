"""`make plans`: write the tables of the teaching plans and the routes."""

from tools.plans.pages import PAGES, filled
from tools.plans.tables import tables


def main() -> None:
    try:
        found = tables()
        pages = {path: filled(path.read_text("utf-8"), found) for path in PAGES}
    except ValueError as error:
        raise SystemExit(error) from error
    for path, page in pages.items():
        path.write_text(page, "utf-8")
        print(f"Wrote book/{path.name}")


if __name__ == "__main__":
    main()
