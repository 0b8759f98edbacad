"""What a translation must keep of its source, and how it must be written."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache

from kestrel.course.language.markdown import WORDS_IN_MATHS, parser
from kestrel.course.language.phrasebook import FIELD, HAN
from tools.book.places import ROOT
from tools.book.terms import read_terms

KEPT = {
    "code": r"`[^`]+`",
    "formula": r"\$[^$\s][^$]*\$",
    "link": r"\]\([^)]*\)|<https?:[^>]*>",
    "tag": r"</?[a-z]+(?: [^<>]*)?>",
    "field": r"\{\w+\}",
}
# Chinese counts in 万 and 亿, so the digits of "135 million" change.
NUMBER = re.compile(r"\d++(?:[.,]\d+)*+(?! [mb]illion| trillion| thousand)")
HALF_WIDTH = re.compile(r"[\u4e00-\u9fff](?:[,;:?!]|\.(?!\w))|[,;?!] ?[\u4e00-\u9fff]")
OTHER_SENSE = "Not the term: "  # starts a translator's comment, which then names the words
# These have an everyday sense too, in which the book also uses them.
EVERYDAY = """
activation address admission affinity aligned assembly atomic bank batch block blocking branch
break candidate cancellation capture checkpoint clamp cold collective contiguous core cycle decode
dependence dispatch distribution draw driver exponent field fork fraction frame generator grid head
hit instruction invalidation key lane launch layout leader leaf leaves lock miss narrowing node
overhead pass page peak pinned pipe program publish query rank reach record reduction replay
resident route scale scan seed set span stack step streaming tag task tied tile trace traffic value
victim view warm way widen worker collision spill fragmentation kernel padding packing
"""


def faults(english: str, chinese: str, comments: Collection[str] = ()) -> Iterator[str]:
    """A message that stays in English has none."""
    if chinese == english:
        return
    source, target = map(_comparable, (english, chinese))
    for kind, pattern in KEPT.items():
        wanted, found = (set(re.findall(pattern, each)) for each in (source, target))
        yield from (f"lacks the {kind} {each}" for each in sorted(wanted - found))
        yield from (f"adds the {kind} {each}" for each in sorted(found - wanted))
        source, target = (re.sub(pattern, "@", each) for each in (source, target))
    lost = set(NUMBER.findall(source)) - set(NUMBER.findall(target))
    yield from (f"lacks the number {each}" for each in sorted(lost))
    if chinese.count("\n") != english.count("\n"):
        yield "has another number of lines"
    if _emphasis(chinese) != _emphasis(english):
        yield "has other emphasis. After ** or * that follows a stop or bracket, put a space"
    if stop := HALF_WIDTH.search(target):
        yield f"has half-width punctuation in {stop[0]!r}"
    excused = " ".join(each for each in comments if each.startswith(OTHER_SENSE))
    for name, forms in terms_in(source):
        if name not in excused and not any(x in chinese.lower() for x in (*forms, name.lower())):
            yield f"lacks the glossary's term for {name!r}: {' or '.join(forms)}"


def _comparable(text: str) -> str:
    """A translation may put a field in backticks, and it translates the words in a formula."""
    return re.sub(r"`[^`]+`", _bare_field, WORDS_IN_MATHS.sub("", text))


def _bare_field(span: re.Match[str]) -> str:
    return span[0][1:-1] if FIELD.fullmatch(span[0][1:-1]) else span[0]


def _emphasis(text: str) -> Counter[str]:
    tokens = parser().parseInline(FIELD.sub("x", text))[0].children or []
    return Counter(each.type for each in tokens if each.type in ("strong_open", "em_open"))


def terms_in(english: str) -> Iterator[tuple[str, list[str]]]:
    """Each with its Chinese forms. "prefix cache" is one term, and not also "prefix"."""
    forms, pattern = _glossary()
    for found in pattern.finditer(english):
        if (name := found[1].lower()) not in EVERYDAY.split():
            yield name, forms[name]


@cache
def _glossary() -> tuple[dict[str, list[str]], re.Pattern[str]]:
    forms: dict[str, list[str]] = {}
    for term in read_terms((ROOT / "book/glossary.md").read_text("utf-8")).values():
        # Where the loop is understood, a transform's name goes without it.
        chinese = [
            re.sub("^循环(?=..$)", "", x).lower() for x in term.chinese_names if HAN.search(x)
        ]
        for name in term.names:
            forms.setdefault(name.lower(), []).extend(chinese)
    names = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return forms, re.compile(rf"(?<![\w./-])({names})s?(?![\w/-]|\.\w)", re.I)
