"""Finished English is translated by the messages from which it was made."""

import re

import pytest

from kestrel.course.checking.exercise import Verdict
from kestrel.course.display.drawing import Drawing
from kestrel.course.display.picture import table
from kestrel.course.display.plots import Plot
from kestrel.course.language import catalogues, speaking
from kestrel.course.language.labels import labels_in
from kestrel.course.language.markdown import messages_of, translate_markdown
from kestrel.course.language.markup import translate_html
from kestrel.course.language.phrasebook import Phrasebook
from tools.translations.literals import python_messages

MESSAGES = {
    "{v1} gave {v2}, and should give {v3}. {v4}": "{v1} 给出 {v2}，应为 {v3}。{v4}",
    "For {v1} columns it gave {v2}": "列数为 {v1} 时给出 {v2}",
    "{v1}. A row needs whole lines.": "{v1}。一行必须是整数个缓存行。",
    "Look at the edge.": "看看边界。",
    "Fill in {v1}, then check it again.": "请填写 `{v1}`，再检查一次。",
    "{v1} of {v2} accesses miss": "{v2} 次访问中有 {v1} 次缺失",
    "{v1} misses": "{v1} 次缺失",
    "It calls `{v1}`, which is ours.": "它调用了我们的 `{v1}`。",
    "main\nmemory": "主\n存",
    "{v1} raised {v2}": "{v1} 引发了 {v2}",
    "{v1}it {v2}": "{v1}它{v2}",
    "Main": "全书目录",
    "None": "无",
    "publish": "发布",
    "not right": "不对",
    "A title": "标题",
    "One paragraph, on two lines.": "两行的段落。",
    "traffic": "访存量",
    "(not yet translated)": "（尚未翻译）",
}


@pytest.fixture
def chinese(monkeypatch):
    messages = dict(MESSAGES)
    monkeypatch.setattr(speaking, "_phrasebook", lambda *_: Phrasebook(messages))
    with speaking.speaking("zh"):
        yield messages


@pytest.mark.parametrize(
    ("english", "shown"),
    [
        ("3 of 1,024 accesses miss", "1,024 次访问中有 3 次缺失"),
        ("For 17 columns it gave 3. A row needs whole lines.",
         "列数为 17 时给出 3。一行必须是整数个缓存行。"),
        ("f(1) gave [1. , 2. ], and should give [2. , 3. ]. Look at the edge.",
         "f(1) 给出 [1. , 2. ]，应为 [2. , 3. ]。看看边界。"),
        ("Not right. Look at the edge.\n12 misses", "不对。看看边界。\n12 次缺失"),
        ("Look at the edge. This sentence is new.", "看看边界。This sentence is new."),
        ("Not right. This sentence is new.", "不对。This sentence is new."),
        ("f(True) gave 1, and should give 2.", "f(True) 给出 1，应为 2。"),
        ("f() raised KeyError: no key. Try again", "f() 引发了 KeyError: no key. Try again"),
        ("it", "it"),
        ("main", "main"),
        ("f() gave None, and should give 2.", "f() 给出 None，应为 2。"),
        ("It calls `publish`, which is ours.", "它调用了我们的 `publish`。"),
        ("Fill in publish, then check it again.", "请填写 `publish`，再检查一次。"),
        ("The model says that it misses", "The model says that it misses"),
        ("Publish, said the model to them", "Publish, said the model to them"),
    ],
)  # fmt: skip
def test_a_text_is_read_as_the_messages_that_made_it(english, shown):
    assert Phrasebook(MESSAGES).translate(english) == shown


@pytest.mark.parametrize("piece", ["1 and ", "it, ", "a. ", "1 ", "KeyError: ", "[1, ("])
def test_whatever_a_students_code_returned_is_shown_whole(piece):
    said = f"f() gave {piece * 400}7, and should give 2."
    shown = Phrasebook(MESSAGES | {"{v1} and {v2}": "{v1} 和 {v2}"}).translate(said)
    assert re.findall(r"[\d\[(]", shown) == re.findall(r"[\d\[(]", said)


def test_a_verdict_is_shown_in_chinese_and_its_message_stays_english(chinese):
    verdict = Verdict(
        "not right", "f('<b>') gave 1, and should give 2. It calls `g`, which is ours."
    )
    html = verdict._repr_html_()
    assert (
        "<b>不对。</b> f(&#x27;&lt;b&gt;&#x27;) 给出 1，应为 2。它调用了我们的 <code>g</code>。"
        in html
    )
    assert (verdict.state, verdict.message[:13]) == ("not right", "f('<b>') gave")


def test_english_is_shown_as_it_was_made():
    picture = table(["publish"], [["12 misses"]])
    assert picture.html() in picture._repr_html_()


def labels(picture):
    return ["\n".join(x.words for x in label) for label in labels_in(picture._repr_html_())]


def test_a_drawings_labels_are_translated_but_for_code_and_tokens(chinese):
    drawing = Drawing(100, "A title", "Look at the edge.")
    drawing.box(0, 0, 80, 40, "main\nmemory")
    drawing.text(200, 20, "publish", mono=True)
    drawing.text(300, 20, "publish")
    assert labels(drawing) == ["标题", "主\n存", "发布"]
    assert 'aria-label="看看边界。"' in drawing._repr_html_()
    assert ">publish</text>" in drawing._repr_html_()


def test_a_title_that_was_wrapped_is_wrapped_again(chinese):
    title = "The misses fall as the tiles grow, " * 3 + "and then they rise"
    chinese[title] = "分块变大时缺失减少，" * 5 + "然后增加"
    with Plot(title, x="traffic", y="", alt="") as plot:
        plot.axes.set(xticks=[], yticks=[])
    x, (first, second) = labels(plot)[0], labels(plot)[1].split("\n")
    assert (x, first + second) == ("访存量", chinese[title]) and 20 < len(first) <= 44


def test_what_is_not_prose_keeps_its_bytes(chinese):
    html = '<pre>publish</pre><script>"publish"</script><i translate="no">publish</i>'
    assert translate_html(f"{html}<p>publish</p>") == f"{html}<p>发布</p>"


def test_a_link_is_part_of_its_sentence_and_links_side_by_side_are_each_their_own(chinese):
    chinese['See <a href="{v1}">this</a> first.'] = '先看<a href="{v1}">这里</a>。'
    html = '<p>See <a href="publish">this</a> first.</p><a id="a">publish</a><a id="b">traffic</a>'
    assert translate_html(html) == (
        '<p>先看<a href="publish">这里</a>。</p><a id="a">发布</a><a id="b">访存量</a>'
    )


PAGE = """\
# A title

- One paragraph,
  on two lines.

| publish | `code` |
|---|---|
| 12 | A title |

```text
publish
```

$$\\text{traffic} = 1$$

```{warning}
A title
```

<details><summary>publish</summary>
"""


def test_markdown_keeps_its_structure(chinese):
    found = ["A title", "One paragraph, on two lines.", "publish", "A title", "traffic"]
    assert messages_of(PAGE) == [*found, "A title", "publish"]
    assert translate_markdown(PAGE) == (
        "# 标题\n\n- 两行的段落。\n\n| 发布 | `code` |\n|---|---|\n| 12 | 标题 |\n\n"
        "```text\npublish\n```\n\n$$\\text{访存量} = 1$$\n\n"
        "```{warning}\n标题\n```\n\n<details><summary>发布</summary>\n"
    )


def test_a_paragraph_that_has_changed_is_shown_in_english_and_marked(chinese):
    changed = "Look at the edge. Then look at the middle."
    marked = f'<span class="untranslated" lang="en">{changed}</span> （尚未翻译）'
    assert translate_markdown(f"{changed}\n\nLook at the edge.") == f"{marked}\n\n看看边界。"


def test_a_fuzzy_translation_is_never_shown(tmp_path, monkeypatch):
    text = '#, fuzzy\nmsgid "old"\nmsgstr "旧"\n\nmsgid "new"\nmsgstr "新"\n'
    (tmp_path / "a.po").write_text(text, "utf-8")
    monkeypatch.setattr(catalogues, "catalogue_path", lambda *_: tmp_path / "a.po")
    assert catalogues.messages_in.__wrapped__("zh", "a") == {"new": "新"}


def test_an_unknown_language_is_refused():
    with pytest.raises(ValueError, match="The languages are en and zh, not 'fr'"):
        speaking.speak("fr")
    assert speaking.language_named("zh_CN") == "zh"


def test_literals_become_messages_with_no_marks():
    source = '''
def draw(n, name):
    """Not shown."""
    print("The code's own output")
    assert n, "Not shown either"
    text(f"{n:,} line{'s' if n > 1 else ''} of " + name, anchor="start")
    return " and ".join(name), "{:.1f} bytes", row["a key"], f"Use this:\\n\\n```\\nf({n})\\n```"
'''
    assert [message for message, _ in python_messages(source)] == [
        "{v1} lines of {v2}",
        "{v1} line of {v2}",
        "{v1} and {v2}",
        "{v1} bytes",
        "Use this:",
    ]
