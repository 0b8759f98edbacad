"""A roster and weights, as people and spreadsheets save them."""

import pytest
from grading_kit import CANVAS, MOODLE, write

from kestrel.course.grading.imports import column_for
from kestrel.course.grading.roster import read_roster
from kestrel.course.grading.weights import read_weights

DAY_2 = "lines_touched", "column_bytes", "row_major_strides"
PLAIN = "id,name\n1,Ann Lee\n2,Bo Chan\n3,李娜\n4,李娜"
BLACKBOARD = "Last Name\tFirst Name\tUsername\tWeek 4 [Total Pts: 20 Score] |9\nLee\tAnn\talee\t\n"


@pytest.fixture
def roster_of(tmp_path):
    return lambda text, *more: read_roster(write(tmp_path, {"r.csv": text}) / "r.csv", *more)


@pytest.mark.parametrize(
    ("roster", "student", "id", "system", "place"),
    [
        (CANVAS, "anyone", "2", "Canvas", 1),
        (CANVAS, "twostudent", "9", "Canvas", None),
        (CANVAS, "student two", "", "", 1),
        (CANVAS, "Student Two", "1", "Moodle", 1),
        (MOODLE, "Student One", "99", "Moodle", None),
        (MOODLE, "OTHER", "", "", 1),
        (PLAIN, "Bo Chan", "1", "Moodle", 1),
        (PLAIN, "chanbo", "1", "Canvas", 1),
        (PLAIN, "Cy Diaz", "2", "Moodle", None),
        (PLAIN, "2", "", "", 1),
        (PLAIN, "李娜", "4", "Moodle", 3),
        (PLAIN, "李娜", "77", "Moodle", None),
        (PLAIN, "李娜_4", "", "", 3),
        (PLAIN, "Bo Chan", "bchan", "Blackboard", 1),
        ("name,login\nAnn Lee,alee\nAl Ee,ae", "Al Ee", "AE", "Blackboard", 1),
        ("name,login\nAnn Lee,alee\nAl Ee,ae", "Ann Lee", "alee2", "Blackboard", None),
        ("identifier,github_username,name\nA,x,\nB,Some-One,", "some-one", "", "", 1),
        ("First name;Last name\r\n\r\nA;B\r\n;\r\nZoë;de la O\r\n", "de_la_o_zoe", "", "", 1),
        ("Class list\n\nNAME\nA B\n李明\n", "李明", "", "", 1),
    ],
)
def test_a_student_is_found_on_the_roster(roster_of, roster, student, id, system, place):
    listed = roster_of(roster)
    assert listed.find(student, id, system) is (place and listed.people[place])


@pytest.mark.parametrize(
    ("roster", "tag"),
    [
        ("Surname,Name\nLee,Ann\nTotal,1", ""),
        ("Name;Vorname\nLee;Ann", ""),
        ("Name,Surname\nAnn Lee,Lee", ""),
        ("Family name,Given name,E-mail\nLee,Ann,a@example.org\nAverage,,", "a@example.org"),
        ("first_name,last_name,Student ID\nAnn,Lee,7\n,Total:,1", "7"),
        ("Student,Student Name\n7,Ann Lee", "7"),
        ("sep=;\nStudent No.;Full Name;\n7;Ann Lee;\n", "7"),
        ("Ann Lee\n\n", ""),
        ("Lee, Ann\r", ""),
        ("7,Ann Lee\nTotal,1", "7"),
    ],
)
def test_ordinary_headers_and_none(roster_of, roster, tag):
    assert [(each.name, each.tag) for each in roster_of(roster).people] == [("Ann Lee", tag)]


def test_a_name_is_not_taken_for_a_total(roster_of):
    names = ["Sum Ting", "Mean Sokha", "Ann Lee"]
    assert [each.name for each in roster_of("\n".join(names)).people] == names


@pytest.mark.parametrize(
    ("encoding", "names", "named"),
    [
        ("cp1252", ["Zoë Núñez", "Søren Weiß"], False),
        ("gbk", ["李娜", "王小明"], False),
        ("utf-16", ["Zoë", "王小明"], False),
        ("utf-8", ["Zoë", "王小明", "Иван", "محمد"], False),
        ("utf-8", ["Veë Rünö-Vuçsôdö"], False),
        ("cp1251", ["Иван Петров", "Анна"], True),
    ],
)
def test_a_roster_as_excel_saves_it(roster_of, encoding, names, named):
    content = "\r\n".join(["name", *names, ""]).encode(encoding)
    assert [each.name for each in roster_of(content, encoding if named else None).people] == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Élève,Numéro\nAnn Lee,1", "needs a header"),
        ("name\n", "lists nobody"),
        ("name\nA\nA", "lists A twice"),
        ("name,Name\nA,B", "two columns"),
        ("name,id\nOne, Student,1", "more values than the header"),
        (bytes(range(256)), "not clear.*--encoding"),
    ],
)
def test_a_bad_roster_is_refused(roster_of, content, cause):
    with pytest.raises(ValueError, match=cause):
        roster_of(content)


@pytest.mark.parametrize(
    "text",
    [
        "exercise,points\ncolumn_bytes,2.5",
        "Points;Exercise\r\n2,5;Column_Bytes\r\n",
        'exercise,weight\ncolumn_bytes,"2,5"',
        "column_bytes;2,5\nTotal;4,5",
        "column_bytes\t2.500",
    ],
)
def test_weights_as_people_write_them(tmp_path, text):
    weights = read_weights(write(tmp_path, {"w.csv": text}) / "w.csv", DAY_2)
    assert list(weights.values()) == [1, 2.5, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("colum_bytes,1", "no exercise or day"),
        ("column_bytes,-1", "such as 2.5"),
        ("column_bytes,nan", "such as 2.5"),
        ('column_bytes,"1,250"', "such as 2.5"),
        ("column_bytes,2,5", "more values"),
        ("day 2,1\nDay02,2", "two different"),
        ("day 2,0", "no points"),
    ],
)
def test_bad_weights_are_refused(tmp_path, rows, cause):
    with pytest.raises(ValueError, match=cause):
        read_weights(write(tmp_path, {"w.csv": f"exercise,points\n{rows}"}) / "w.csv", DAY_2)


@pytest.mark.parametrize(
    ("roster", "title", "most"),
    [
        *[(MOODLE.replace("100,00", x), None, 100) for x in ("100.000", "100,00000", "100")],
        (CANVAS.replace("20.00", '"1,000.00"'), "week 1", 1000),
        (CANVAS.replace("20.00", '"1.000,50"'), "Week 1 (55)", 1000.5),
        (CANVAS, None, None),
        (BLACKBOARD, "Week 4", 20),
    ],
)
def test_what_a_total_is_scaled_to(roster_of, roster, title, most):
    assert column_for(roster_of(roster), title).most == most


@pytest.mark.parametrize(
    ("roster", "title", "cause"),
    [
        (CANVAS.replace("Week 1 (55)", "Week 2: Caches (702)"), "Week 2", "has: 'Week 2: Caches'"),
        (CANVAS.replace("Current Score", "Week 1 (56)"), "Week 1", r"\(55\)', 'Week 1 \(56\)'"),
        (CANVAS.replace("20.00", '"1,000"'), "Week 1", "'1,000', which is not clear"),
        (MOODLE.replace("100,00", ""), None, "Maximum Grade must be one number"),
        (BLACKBOARD, None, "It has: 'Week 4'"),
        (BLACKBOARD.replace("Score", "Percentage"), "Week 4", "takes no score"),
    ],
)
def test_a_column_that_is_not_clear_is_refused(roster_of, roster, title, cause):
    with pytest.raises(ValueError, match=cause):
        column_for(roster_of(roster), title)
