"""A real JupyterLab on this machine, with none of the user's settings, and a tab that drives it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import nbformat

PATIENCE = 180  # seconds. A first run compiles the kernels.
OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    # Or the server itself would ask the internet for these.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
NO_NEWS = "lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
PANEL = "jupyterapp.shell.currentWidget"


@contextmanager
def serving(folder):
    """Yield the server's address, token and root."""
    (root := folder / "notebooks").mkdir()
    (quiet := folder / "CONFIG" / NO_NEWS).parent.mkdir(parents=True)
    quiet.write_text('{"fetchNews": "false"}')
    env = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"IPYTHONDIR": str(folder), "MY_KESTREL": "my_kestrel", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with subprocess.Popen(command, cwd=root, env=os.environ | env) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not list(folder.glob("RUNTIME/jpserver-*-open.html")):  # written after the JSON
                assert server.poll() is None and time.monotonic() < deadline, "No JupyterLab."
                time.sleep(0.1)
            yield json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text())
        finally:
            server.terminate()


class Tab:
    """`outside` lists the requests that tried to leave this machine. None of them is sent."""

    def __init__(self, browser, server):
        self.server, self.outside = server, []
        self.page = browser.new_page(viewport={"width": 1280, "height": 1000})
        self.page.set_default_timeout(PATIENCE * 1000)
        self.page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", self._refuse)
        self.cells = self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell")
        self.load()

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def load(self):
        self.page.goto(f"{self.server['url']}lab?reset&token={self.server['token']}")
        self.page.wait_for_selector(".jp-Launcher")

    def command(self, name, **arguments):
        call = (
            "async ([name, arguments_]) => { await jupyterapp.commands.execute(name, arguments_) }"
        )
        self.page.evaluate(call, [name, arguments])

    def create(self, name, notebook):
        nbformat.write(notebook, os.path.join(self.server["root_dir"], name))
        self.open(name)

    def open(self, name):
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(
            f"name => {PANEL}.context?.path == name"
            f" && {PANEL}.sessionContext.session?.kernel?.connectionStatus == 'connected'",
            arg=name,
        )

    def reload(self, name):
        """The browser's button. JupyterLab brings back the notebook that was open, or is asked."""
        self.page.reload()
        self.page.wait_for_function("() => window.jupyterapp?.restored.then(() => true)")
        self.open(name)

    def restart(self):
        self.page.get_by_role("button", name="Restart the kernel", exact=True).click()
        self.page.get_by_role("button", name="Confirm Kernel Restart").click()

    def shut_down(self):
        self.page.evaluate(f"() => {PANEL}.sessionContext.shutdown()")

    def close(self):
        """With its kernel, and without saving."""
        self.shut_down()
        self.page.evaluate(f"() => {PANEL}.dispose()")

    def go_to(self, index):
        self.page.evaluate(
            f"async i => {{ {PANEL}.content.activeCellIndex = i;"
            f" await {PANEL}.content.scrollToItem(i) }}",
            index,
        )
        return self.cells.and_(self.page.locator(f'[data-windowed-list-index="{index}"]'))

    def run(self, index):
        cell = self.go_to(index)
        self.command("notebook:run-cell")
        assert self.errors() == []
        return cell

    def errors(self):
        cells = self.page.evaluate(f"{PANEL}.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        return [f"{each['ename']}: {each['evalue']}" for each in outputs if "ename" in each]
