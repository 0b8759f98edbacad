"""Run a script of `web/src/` in Node.js, as part of the build."""

import json
import subprocess

from tools.book.places import WEB

ESBUILD = WEB / "node_modules/.bin/esbuild"


def node_command(name: str) -> list[str]:
    """To run in `web/`, where its packages are."""
    options = "--bundle", "--format=esm", "--platform=node", "--packages=external"
    script = subprocess.check_output([ESBUILD, f"src/{name}.ts", *options], cwd=WEB, text=True)
    return ["node", "--input-type=module", "--eval", script]


def run_node(name: str, **job: object) -> None:
    """The script reads its job as JSON."""
    subprocess.run(node_command(name), cwd=WEB, input=json.dumps(job), text=True, check=True)
