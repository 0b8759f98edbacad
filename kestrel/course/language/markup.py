"""Translate the words of the book's own HTML and SVG, and leave every other byte as it is."""

import re
from collections.abc import Callable
from html import escape, unescape

from kestrel.course.language.labels import translate_labels
from kestrel.course.language.speaking import is_english, translate

Say = Callable[[str], str]

# A link or code span is part of its sentence. Any other tag ends one.
WHOLE = r'<(style|script|pre|svg|\w+(?= translate="no"))\b.*?</\2>'
TAG = re.compile(rf'({WHOLE}|<(?!/?(?:a|code)\b)[/!a-z](?:"[^"]*"|[^">])*+>)', re.S)
SPOKEN = re.compile(r'( (?:aria-label|aria-valuetext|alt|title)=")([^"]*)')
CODE = re.compile(r"(<code[^>]*>)(.*?)</code>", re.S)
LINK_ALONE = re.compile(r"(\s*<a [^>]*>)((?:(?!<a ).)*?)((?:</a>\s*)?)", re.S)


def translate_html(html: str) -> str:
    return html if is_english() else reword_html(html, translate, translate_labels)


def reword_html(html: str, say: Say, say_labels: Say = str) -> str:
    """Pass each stretch of words to `say`, and each drawing to `say_labels`."""
    pieces = TAG.split(html)
    done = [_words(pieces[0], say)]
    for tag, kind, words in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if kind in (None, "svg"):
            tag = SPOKEN.sub(lambda found: found[1] + _text(found[2], say), tag)
        done += [say_labels(tag) if kind == "svg" else tag, _words(words, say)]
    return "".join(done)


def _words(html: str, say: Say) -> str:
    if len(links := re.split(r"(?<=</a>)(?=<a )", html)) > 1:
        return "".join(_words(each, say) for each in links)
    if (link := LINK_ALONE.fullmatch(html)) and "</a>" not in link[2]:
        return link[1] + _words(link[2], say) + link[3]
    if "<a " in html or "</a>" in html:
        return say(html)
    marked = CODE.sub(r"`\2`", html)
    if (said := _text(marked, say)) == marked:
        return html
    opening = code[1] if (code := CODE.search(html)) else "<code>"
    return re.sub(r"`([^`]+)`", lambda span: f"{opening}{span[1]}</code>", said)


def _text(html: str, say: Say) -> str:
    text = unescape(html)
    return html if (said := say(text)) == text else escape(said)
