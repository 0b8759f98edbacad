"""Cut the theme's and the notebooks' style sheets down to the rules that the site can use."""

import subprocess
from pathlib import Path
from typing import Any

from tools.book.places import WEB

SHEETS = "_static/styles/pydata-sphinx-theme.css", "_static/mystnb.*.css"


def trim(app: Any, error: Exception | None) -> None:
    if error is None:
        purge = WEB / "node_modules/.bin/purgecss", "--config", WEB / "purgecss.config.cjs"
        for sheet in (path for pattern in SHEETS for path in Path(app.outdir).glob(pattern)):
            subprocess.run([*purge, "--css", sheet, "--output", sheet], cwd=app.outdir, check=True)


def setup(app: Any) -> None:
    app.connect("build-finished", trim)
