"""Bundle the scripts of `web/src/`, and add them to the pages."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.grading.chapters import chapter_of, on_the_main_path
from kestrel.course.language.catalogues import messages_in
from kestrel.course.language.speaking import VOICE, is_english, translate
from kestrel.course.manifest import CHAPTERS, DAYS, Day
from kestrel.course.page.engine.roster import why_not_here
from kestrel.course.reader import saved
from tools.book.catalogues import publish_catalogues
from tools.book.model import model_listing, publish_model
from tools.book.node import ESBUILD
from tools.book.places import WEB, heading_of, home, page_of
from tools.book.python import publish_python

FOLDER = "kestrel"  # in _static/
ENTRIES = "site search-find worker measure-worker engine/model-worker engine/engine-worker"


def bundle(app: Any, environment: Any) -> None:
    shutil.rmtree(scripts := Path(app.outdir, "_static", FOLDER), ignore_errors=True)
    scripts.mkdir(parents=True)
    if is_english():
        publish_python(scripts)
        publish_model(Path(app.outdir), app.config.kestrel_model_address)
    [python] = Path(app.outdir, home(), "_static", FOLDER).glob("python-*")
    known = {
        "DAYS": [_day(day) for day in DAYS.values() if page_of(day) in environment.found_docs],
        "LANGUAGE": VOICE.language,
        "HOME": home(),
        "MESSAGES": messages_in(VOICE.language, "scripts"),
        "CATALOGUES": "" if is_english() else publish_catalogues(scripts),
        "PYTHON_FOLDER": python.name,
        "MODEL": model_listing(app.config.kestrel_model_address),
    }
    defined = [f"--define:{name}={json.dumps(value)}" for name, value in known.items()]
    options = "--bundle", "--minify", "--format=esm", "--target=es2022", "--charset=utf8"
    pieces = "--splitting", "--log-level=warning", "--entry-names=[name]", f"--outdir={scripts}"
    command = [
        str(ESBUILD),
        *(f"src/{name}.ts" for name in ENTRIES.split()),
        *options,
        *defined,
        *pieces,
    ]
    subprocess.run(command, cwd=WEB, check=True)


def _day(day: Day) -> dict[str, Any]:
    """As `web/src/course.ts` reads it."""
    exercises = exercises_of(day.number)
    main_path = on_the_main_path(chapter_of(CHAPTERS, day.number))
    return {
        "number": day.number,
        "heading": heading_of(day),
        "page": f"{page_of(day)}.html",
        "exercises": [
            {
                "day": day.number,
                "name": name,
                "stem": saved.path_of(day.number, name).stem,
                "onPage": not listed.needs,
                "isFurther": name not in main_path,
                "isPart": bool(exercises[name].fit),
                "notHere": translate(why_not_here(day.number, name)),
            }
            for name, listed in exercises.data.items()
        ],
    }


def setup(app: Any) -> None:
    app.add_config_value("kestrel_model_address", "", "html")
    app.connect("env-updated", bundle)
    app.add_js_file(f"{FOLDER}/site.js", type="module")
