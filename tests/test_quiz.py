"""`kestrel quiz`: its files for Canvas and Moodle, read back as those systems read them."""

import io
import re
import zipfile
from html import unescape
from xml.etree.ElementTree import fromstring
from xml.parsers import expat

import pytest
from grading_kit import CANVAS, kestrel, write

from kestrel.course import Question
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of
from kestrel.course.quiz.moodle import moodle_xml
from kestrel.course.quiz.qti import qti_zip
from kestrel.course.quiz.variants import for_a_quiz, for_practice

CODE = 'if a < b & c:\n\n    print("$x$ `y` \\n -- ...")  # ]]>\n'
TEXT = f"Is <eos> & $a_1 < \\frac{{b}}{{2}}$?\n\n| n |\n|---|\n| 7 |\n\n```python\n{CODE}```"
SUM = Question("sum", TEXT, 200, within=0.05, slips={50: "Too *few*."}, worked="$$2x$$")
OPTIONS = ["`a`", f"```python\n{CODE}```", "1. c"]
SLIPS = {OPTIONS[0]: "Not a.", OPTIONS[2]: "Not c."}
CHOICE = Question("choice", "Which?", OPTIONS[1], slips=SLIPS, options=OPTIONS, worked="It is b.")
TITLE = "A/B <i> & 缓存"


def assessment_in(content):
    """By way of the manifest, each of whose files must be there."""
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        manifest = fromstring(package.read("imsmanifest.xml"))
        files = {
            x.get("href"): package.read(x.get("href")) for x in manifest.iterfind(".//{*}file")
        }
    path = manifest.find(".//{*}resource[@type='imsqti_xmlv1p2']/{*}file").get("href")
    return fromstring(re.sub(rb' xmlns="[^"]*"', b"", files[path])).find("assessment")


def full_marks(item):
    [condition] = [x for x in item.iter("respcondition") if x.findtext("setvar") == "100"]
    return condition


def feedback(item, name):
    return item.findtext(f"itemfeedback[@ident='{name}']//mattext")


def code_in(html):
    return unescape(re.search(r"<pre><code[^>]*>(.*?)</code>", html, re.S)[1])


def assert_keeps_text_table_and_code(html):
    assert "Is &lt;eos&gt; &amp; " in html and "<td>7</td>" in html and code_in(html) == CODE


def test_canvas_gets_the_maths_the_margin_and_the_feedback():
    assessment = assessment_in(qti_zip(TITLE, {"sum": [SUM], "choice": [CHOICE]}))
    assert assessment.get("title") == TITLE
    a_sum, choice = assessment.iter("item")
    assert a_sum.findtext(".//fieldentry") == "numerical_question"
    assert_keeps_text_table_and_code(html := a_sum.findtext("presentation/material/mattext"))
    [tex] = re.findall(r'data-equation-content="(.*?)"', html)
    assert unescape(tex) == r"a_1 < \frac{b}{2}"
    # Canvas counts every number in a condition as right, so the slip must be in none.
    numbers = [float(x.text) for x in a_sum.iterfind(".//conditionvar//*[@respident]")]
    assert numbers == [200, 190, 210]
    assert re.search("answered 50.*Too <em>few</em>", feedback(a_sum, "general_incorrect_fb"))
    assert 'data-equation-content="2x"' in feedback(a_sum, "general_fb")

    options = {x.get("ident"): x.findtext(".//mattext") for x in choice.iter("response_label")}
    first, right, last = options
    assert full_marks(choice).findtext(".//varequal") == right and code_in(options[right]) == CODE
    assert "Not a." in feedback(choice, f"{first}_fb") and "Not c." in feedback(
        choice, f"{last}_fb"
    )
    assert "It is b." in feedback(choice, "general_fb")


@pytest.mark.parametrize(
    ("answer", "within", "bounds"),
    [
        (0, 0, [-0.0001, 0.0001]),
        (-4, 0.25, [-5, -3]),
        (0.1 + 0.2, 0, [0.3, 0.3]),
        (0.0123, 0.01, [0.0121, 0.0125]),
        (2**40 + 1, 0, [2**40 + 1] * 2),
    ],
)
def test_canvas_takes_every_answer_that_is_near_enough(answer, within, bounds):
    asked = Question("n", "?", answer, within=within, worked="So.")
    right = full_marks(assessment_in(qti_zip("T", {"n": [asked]})))
    assert [float(right.findtext(f".//{tag}")) for tag in ("vargte", "varlte")] == bounds


def test_moodle_gets_the_maths_the_margin_and_the_feedback():
    category, a_sum, _, choice = fromstring(moodle_xml(TITLE, {"sum": [SUM], "choice": [CHOICE]}))
    assert category.findtext("category/text") == "$course$/top/A//B <i> & 缓存/sum"
    assert (a_sum.get("type"), choice.get("type")) == ("numerical", "multichoice")
    assert_keeps_text_table_and_code(html := a_sum.findtext("questiontext[@format='html']/text"))
    assert r"\(a_1 &lt; \frac{b}{2}\)" in html
    assert a_sum.findtext("generalfeedback/text") == r"<p>\[2x\]</p>"
    assert [
        (x.get("fraction"), *map(x.findtext, ("text", "tolerance", "feedback/text")))
        for x in a_sum.iter("answer")
    ] == [("100", "200", "10", ""), ("0", "50", "2.5", "<p>Too <em>few</em>.</p>")]
    assert [(x.get("fraction"), x.findtext("feedback/text")) for x in choice.iter("answer")] == [
        ("0", "<p>Not a.</p>"),
        ("100", ""),
        ("0", "<p>Not c.</p>"),
    ]
    assert code_in(choice.findtext("answer[@fraction='100']/text")) == CODE


def test_moodles_parser_loses_no_space():
    """It drops each piece of character data that is blank, and an entity ends a piece."""
    pieces, reader = [], expat.ParserCreate()
    reader.CharacterDataHandler = pieces.append
    reader.Parse(moodle_xml("T", {"n": [Question("n", "`a` *b*", 1)]}), True)
    assert "<code>a</code> <em>b</em>" in "".join(filter(str.strip, pieces))


def test_a_quiz_repeats_no_variant_and_none_of_the_sites():
    def small(dice):
        options = dice.sample("abc", 3)
        return Question("small", str(dice.randrange(45)), "a", options=options)

    practice = [each.text for each in for_practice(small)]
    asked = [each.text for each in for_a_quiz(small, "secret", 30)]
    assert len(practice) == 30 and sorted(map(int, practice + asked)) == list(range(45))


def test_the_whole_bank_goes_into_both_formats_with_its_answers(tmp_path):
    days = f"--days={','.join(map(str, QUIZ_DAYS))}"
    for format, name in ("qti", "a.zip"), ("moodle", "a.xml"):
        kestrel(
            "quiz", days, "--format", format, "--out", tmp_path / name, "--variants=2", "--seed=s"
        )
    drawn = [for_a_quiz(each, "s", 2) for day in QUIZ_DAYS for each in generators_of(day)]
    groups = assessment_in((tmp_path / "a.zip").read_bytes()).findall("section/section")
    moodle = iter(fromstring((tmp_path / "a.xml").read_bytes()))
    for variants, group in zip(drawn, groups, strict=True):
        assert group.findtext(".//selection_number") == "1"
        assert next(moodle).findtext("category/text").endswith(variants[0].name)
        for asked, item in zip(variants, group.iter("item"), strict=True):
            right, answers = full_marks(item), next(moodle).findall("answer")
            [place] = [n for n, each in enumerate(answers) if each.get("fraction") == "100"]
            if asked.options:
                labels = [each.get("ident") for each in item.iter("response_label")]
                assert labels[place] == right.findtext(".//varequal")
                assert asked.options[place] == asked.answer
            else:
                low, high = (float(right.findtext(f".//{tag}")) for tag in ("vargte", "varlte"))
                assert low <= round(asked.answer, 4) <= high
                assert not any(low <= slip <= high for slip in asked.slips)
                assert float(answers[place].findtext("text")) == pytest.approx(asked.answer)


def test_each_quiz_has_a_new_seed_which_draws_it_again(tmp_path):
    command = "quiz", "--days=2", "--format=moodle", "--variants=3", f"--out={tmp_path}/q.xml"
    seed = re.search(r"\b[0-9a-f]{24}\b", kestrel(*command))[0]
    kestrel(*command)
    kestrel(*command, "--seed", seed)
    first, second, again = ((tmp_path / f"q{n}.xml").read_bytes() for n in (".1", ".2", ""))
    assert first == again != second


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--days=31 --format=qti --out=q.zip", "from 1 to 30"),
        ("--days= --format=qti --out=q.zip", "from 1 to 30"),
        ("--days=2 --format=qti --out=roster.csv", "such as quiz.zip"),
        ("--days=2 --format=qti --out=q.zip --seed=", "--seed is empty"),
        ("--days=2 --format=moodle --out=q.xml --title=\a", "plain text"),
        ("--days=2 --format=moodle --out=q.xml --roster=roster.csv", "--roster does not go"),
        ("--days=2 --format=notebook --out=q", "Name the class"),
        ("--days=2 --format=notebook --out=q --roster=roster.csv --variants=3", "does not go"),
        ("--days=2 --format=notebook --out=. --roster=roster.csv", "holds other files"),
    ],
)
def test_a_bad_command_writes_nothing(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(write(tmp_path, {"roster.csv": CANVAS}))
    with pytest.raises(ValueError, match=cause):
        kestrel("quiz", *flags.split())
    assert [path.name for path in tmp_path.iterdir()] == ["roster.csv"]
