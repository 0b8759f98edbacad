"""The glossary, links to days, and the source's zip."""

import io
import zipfile

from site_checks import ROOT


def test_a_chapters_term_leads_to_the_glossary_and_back(page, address):
    page.goto(f"{address}/notebooks/day27_across_restarts.html")
    assert not page.locator("#term-write-through").is_visible()
    page.locator("article").get_by_role("link", name="write-through", exact=True).click()
    page.locator("dl:target").get_by_role("link", name="day 27").click()
    assert "写直达" in page.locator(".gloss:target").inner_text()


def test_the_days_of_a_route_are_links_and_its_length_is_not(page, address):
    page.goto(f"{address}/book/routes.html")
    route = page.get_by_role("row", name="in a weekend")
    days = route.get_by_role("link").evaluate_all("x => x.map(a => a.href.match(/day(\\d+)/)[1])")
    assert days == ["01", "03", "17", "20", "24", "27", "06", "10", "16", "22", "23"]


def test_set_up_offers_the_source(page, address):
    page.goto(f"{address}/book/setup.html")
    links = page.get_by_role("link", name="kestrel-course.zip")
    [link] = set(links.evaluate_all("links => links.map(link => link.href)"))
    with zipfile.ZipFile(io.BytesIO(page.request.get(link).body())) as archive:
        assert archive.read("kestrel-course/LICENSE") == (ROOT / "LICENSE").read_bytes()
        folders = {name.split("/")[1] for name in archive.namelist()}
    assert {"Makefile", "kestrel", "notebooks", "tools", "web"} <= folders
    assert not folders & {".git", ".venv", "_build"}
