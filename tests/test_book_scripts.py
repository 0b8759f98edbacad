"""The words that the page's scripts show, and what Python says to them."""

import re

from kestrel.course.language.speaking import speaking
from kestrel.course.page.checker import translated
from kestrel.course.page.engine.blame import PartFault
from tools.translations.sources import READERS, files_by_catalogue


def test_babel_finds_the_message_of_every_call():
    paths = [path for path in files_by_catalogue()["scripts"] if path.name != "language.ts"]
    sources = {path: path.read_text("utf-8") for path in paths}
    calls = {path: len(re.findall(r"(?<![\w.])t\(", text)) for path, text in sources.items()}
    assert {path: len(list(READERS[".ts"](text))) for path, text in sources.items()} == calls
    assert sum(calls.values()) > 200


def test_a_verdict_is_translated_around_the_readers_code_and_pythons_words():
    code = "you switched it off"  # which has a translation
    verdict = f"Line 1 has a mistake. SyntaxError: {code}\n{code}"
    assert translated(24, verdict, code) == verdict
    with speaking("zh"):
        assert translated(24, verdict, code) == f"第 1 行有语法错误。 SyntaxError: {code}\n{code}"


def test_a_parts_fault_is_told_in_the_pages_language():
    what = "raised KeyError: no such entry, at `del held[key]`, line 7 of its file."
    assert PartFault(["MyPool"], what).reason == f"it {what}"
    with speaking("zh"):
        said = "抛出了 KeyError: no such entry，位置是 `del held[key]`，即所在文件的第 7 行。"
        fault = PartFault(["MyPool"], what)
        assert (str(fault), fault.reason) == (f"MyPool {said}", f"它{said}")
