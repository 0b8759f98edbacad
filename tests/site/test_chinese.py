"""The Chinese edition, as its reader uses it. Every visit fails if a request leaves the site."""

import re

import pytest
from playwright.sync_api import expect
from site_axe import violations
from site_checks import SITE
from site_visit import PHONE, OnPage, go, visit

TILING, PRODUCT = "notebooks/day08_tiling", "tiled_matrix_product"
CHINESE = re.compile(r"[\u4e00-\u9fff]{2}")
TINTED = "() => [...CSS.highlights.get('search-match') ?? []].map(String)"


class InChinese(OnPage):
    def __init__(self, page, name):
        self.page, self.box = page, page.locator(f"#exercise-{name}")
        self.editor, self.result = self.box.get_by_role("textbox"), self.box.locator(".result")

    def submit(self, code):
        self.type(code)
        self.page.keyboard.press("Shift+Enter")
        return self.verdict()


def switch(page, name):
    page.get_by_role("link", name=name, exact=True).press("Enter")
    page.wait_for_url(lambda url: ("/zh/" in url) == (name == "中文"))
    page.wait_for_selector("html.alive", state="attached")


def search(page, query):
    page.keyboard.press("ControlOrMeta+k")
    page.keyboard.type(f"{query}\n")
    page.get_by_role("status").filter(has_text=f"“{query}”").wait_for()
    return page.locator(".results > li")


def test_the_switch_keeps_the_query_and_the_section_that_is_being_read(page, address):
    page.goto(f"{address}/{TILING}.html?from=here")
    page.wait_for_selector("html.alive", state="attached")
    page.locator("#on-the-clock").evaluate("x => x.scrollIntoView({behavior: 'instant'})")
    switch(page, "中文")
    assert page.url == f"{address}/zh/{TILING}.html?from=here#on-the-clock"
    expect(page.get_by_role("heading", name="实际计时")).to_be_in_viewport()
    switch(page, "English")
    assert page.url == f"{address}/{TILING}.html?from=here#on-the-clock"


@pytest.mark.parametrize("name", ["book/part6", "search", "docs/site"])
def test_the_switch_needs_no_script_and_fits_a_phone(browser, address, name):
    both = [f"{address}/{name}.html", f"{address}/zh/{name}.html"]
    with visit(browser, address, java_script_enabled=False, **PHONE) as page:
        page.goto(both[0])
        for words, there in zip(("中文", "English"), reversed(both), strict=True):
            expect(link := page.get_by_role("link", name=words)).to_be_in_viewport(ratio=1)
            link.tap()
            page.wait_for_url(there)
            assert page.eval_on_selector_all("link[hreflang]", "x => x.map(a => a.href)") == both


def test_the_editions_share_an_answer_and_each_gives_its_verdict_in_its_own_words(page):
    fetched = []
    page.context.on("request", lambda sent: fetched.append(sent.url))
    go(page, TILING)
    exercise = OnPage(page, PRODUCT)
    english = exercise.check(exercise.our_answer())
    assert english.startswith("Passed.")
    assert not [url for url in fetched if "/zh/" in url]

    switch(page, "中文")
    exercise = InChinese(page, PRODUCT)
    expect(exercise.state()).to_have_text("✓ 已通过")
    exercise.editor.focus()
    expect(exercise.result).not_to_contain_text(english[-20:], timeout=60_000)
    assert exercise.verdict().startswith("通过。")
    assert not [url for url in fetched if "/zh/" in url and "/python-" in url.partition("?")[0]]

    line = "raise ValueError('you switched it off')"  # the page has a translation of those words
    assert exercise.submit(f"x = 1\n{line}").splitlines()[:2] == [
        "不正确。第 2 行抛出了 ValueError: you switched it off",
        line,
    ]
    wrong = exercise.submit(f"def {PRODUCT}(a, b, c, tile):\n    c[0, 0] = 1")
    assert wrong.startswith("不正确。") and not re.search(r"[a-z]+ [a-z]+ [a-z]+", wrong)
    exercise.button("提示").press("Enter")
    expect(exercise.box.locator("details.hint[open] p").first).to_have_text(CHINESE)
    assert violations(page) == []
    page.reload()
    assert exercise.verdict() == wrong and not page.workers

    switch(page, "English")
    verdict = OnPage(page, PRODUCT).verdict()
    assert verdict.startswith("Not right.") and not CHINESE.search(verdict)
    assert not [key for key in page.evaluate("Object.keys(localStorage)") if "%2Fzh" in key]


def test_search_finds_terms_days_names_and_english(page):
    go(page, "zh/book/part6")
    for query, where in [
        ("循环分段", "#term-strip-mining"),
        ("partial tiles", "#term-partial-tile"),
        ("第 22 天", "day22"),
        ("第22天", "day22"),
        ("day 22", "day22"),
        ("DiskStore.save", "reference.html#"),
    ]:
        link = search(page, query).first.get_by_role("link").first
        assert "/zh/" in link.get_attribute("href") and where in link.get_attribute("href"), query
    expect(search(page, "循环分段").first.locator(".where")).to_have_text(
        re.compile(r"第 \d+ 天：\S")
    )
    assert violations(page) == []
    assert search(page, "缓饕餮").count() == 0


def test_search_finds_any_stretch_of_a_sentence_and_tints_it(page):
    go(page, f"zh/{TILING}")
    stretch = re.findall(r"[\u4e00-\u9fff]{9}", page.inner_text("#what-to-remember"))[0][1:]
    first = search(page, stretch).filter(has_text="第 8 天").first
    assert stretch in first.locator("mark").all_inner_texts()
    first.locator("p a").first.click()
    page.wait_for_url(f"**/zh/{TILING}.html#*")
    page.get_by_role("button", name="取消搜索高亮").wait_for()
    assert stretch in page.evaluate(TINTED)
    apart = search(page, "转置工作集")  # the chapter has these two words, but not side by side
    assert apart.filter(has_text="第 8 天").count()


def test_an_input_method_keeps_its_keys(page):
    go(page, "zh/book/engine")
    method = page.context.new_cdp_session(page)

    def compose_and_press(key):
        method.send(
            "Input.imeSetComposition", {"text": "huan", "selectionStart": 4, "selectionEnd": 4}
        )
        method.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key})
        method.send("Input.insertText", {"text": "缓存"})

    page.get_by_label("消息").focus()
    compose_and_press("Enter")
    status = page.locator("#engine").get_by_role("status")
    expect(status).to_be_empty()
    page.keyboard.press("Enter")
    expect(status).to_have_text("请先点击“加载模型”。")
    page.keyboard.press("ControlOrMeta+k")
    compose_and_press("Escape")
    compose_and_press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value("缓存缓存")
    page.keyboard.press("Enter")
    page.wait_for_url("**/zh/search.html?q=*")


@pytest.mark.parametrize(("edition", "meaning"), [("", ": [A-Z]"), ("zh/", "：[^a-z]+。$")])
def test_a_terms_hover_text_has_both_languages_and_its_link_leads_back(page, edition, meaning):
    go(page, edition + TILING)
    term = page.locator("article a[href$='#term-tiling-blocking']")
    assert re.match(rf"tiling \(blocking\) · 循环分块{meaning}", term.get_attribute("title"))
    expect(term).to_have_css("text-decoration-style", "dotted")
    term.press("Enter")
    page.locator("dl:target dd").get_by_role("link").press("Enter")
    page.wait_for_url(f"{page.address}/{edition}{TILING}.html#term-tiling-blocking")


def test_your_engine_speaks_chinese_and_uses_the_one_model(page, address):
    assert not [*SITE.glob("zh/model"), *SITE.glob("zh/**/*.wasm"), *SITE.glob("zh/*.zip")]
    go(page, "zh/book/engine")
    for box in page.locator("#engine, #engine-kept").all():
        assert not re.findall(r"[a-z]{3,}", box.inner_text())
    assert violations(page) == []
    page.get_by_role("button", name="加载模型").press("Enter")
    page.get_by_text("引擎已就绪。").wait_for(timeout=180_000)
    page.keyboard.type("Hello\n")
    expect(page.locator(".reply .aside")).to_contain_text("首词元用时", timeout=60_000)
    assert page.locator(".question").inner_text() == "Hello"
    page.get_by_text("引擎已就绪。").wait_for(timeout=60_000)
    page.get_by_text(re.compile(r"当前保存：模型 1\d\d MB，KV 块 [1-9]")).wait_for()
    switch(page, "English")
    page.get_by_text(re.compile(r"Kept now: 1\d\d MB of model, and [1-9]")).wait_for()
