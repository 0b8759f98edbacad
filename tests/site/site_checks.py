"""What can be wrong with a page, as seen by a browser that has it open."""

import functools
import os
import re
import tempfile
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urlsplit

from site_figures import NUMBERED_TWICE, OVERPRINTED

ROOT = Path(__file__).parents[2]
SITE = Path(os.environ.get("KESTREL_SITE") or ROOT / "_build/html")
SUB_PATH = "/a/book"  # as on GitHub Pages, the site is not at the server's root
PAGES = re.findall(r"^[ -]*(?:root|file): (\S+)", (ROOT / "_toc.yml").read_text("utf-8"), re.M)

OUR_FOLDERS = {str(ROOT), os.path.expanduser("~"), tempfile.gettempdir(), "site-packages"}
RAW_MARKUP = re.compile(r"```|:::|\{\w+\}`|\*\*\w|\w\*\*|\]\(\S+\)|</?[a-z]+>|\$\S[^$\n]*\$|\|-{3}")
UNRENDERED = re.compile(r"Traceback \(most recent|<[\w.]+ (object )?at 0x|<IPython\.|VBox\(")
PROSE = """() => {
    const copy = document.querySelector('article').cloneNode(true);
    copy.querySelectorAll('pre, code, .formula, .cm-editor, .entry dt, svg, script, style')
        .forEach(node => node.remove());
    return copy.textContent;
}"""
# An output with no size, or a widget that waits for a kernel. A cell that wrote only a progress
# bar has no output at all, since the build removes stderr.
BLANK = """() => [...document.querySelectorAll('.cell_output:has(*)')].filter(output =>
    output.querySelector('script[type*=widget]') || output.offsetHeight < 8).length"""
CUT = """() => [...document.querySelectorAll('article :is(pre, .cm-scroller, div.formula)')]
    .filter(node => node.scrollWidth > node.clientWidth + 1).length"""
UNDESCRIBED = """() => document.querySelectorAll(
    'article img:not([alt]), .kestrel svg[role=img][aria-label=""]').length"""


@functools.cache
def anchors(path):
    return set(map(unescape, re.findall(r'\bid="([^"]+)"', path.read_text("utf-8"))))


def broken_links(page):
    found = page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
    for link in map(urlsplit, sorted(set(found))):
        if link.netloc == urlsplit(page.url).netloc:
            path = SITE / unquote(link.path).removeprefix(f"{SUB_PATH}/")  # else it is absolute
            if not path.is_file() or (
                link.fragment and unquote(link.fragment) not in anchors(path)
            ):
                yield f"broken link: {link.path}#{link.fragment}"


def faults(page):
    yield from broken_links(page)
    missing = "images => images.filter(image => !image.naturalWidth).map(image => image.src)"
    yield from (f"missing image: {source}" for source in page.eval_on_selector_all("img", missing))
    text = page.text_content("article")
    if found := UNRENDERED.search(text):
        yield f"traceback or unrendered object: {found[0]}"
    if found := RAW_MARKUP.search(page.evaluate(PROSE)):
        yield f"raw markup: {found[0]}"
    for folder in OUR_FOLDERS:
        if found := re.search(rf"(?<![\w.~]){re.escape(folder)}/\S*", text):
            yield f"path of this machine: {found[0]}"
    if page.evaluate(BLANK):
        yield "blank output"
    if page.evaluate(UNDESCRIBED):
        yield "figure with no alt text"
    for labels in page.eval_on_selector("article", OVERPRINTED):
        yield f"overprinted label: {labels}"
    for caption in page.eval_on_selector("article", NUMBERED_TWICE):
        yield f"caption numbered twice: {caption}"
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            yield f"sideways scroll at {width} pixels"
        if page.evaluate(CUT):
            yield f"code or a formula is cut at {width} pixels"
