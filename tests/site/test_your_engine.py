"""The page "Your engine", and "Run in the engine". A month of answers on it is tested elsewhere."""

import re

from playwright.sync_api import expect
from site_axe import violations
from site_checks import SITE, faults
from site_engine import LONG, OnEngine
from site_visit import PHONE, OnPage, go, visit

from tools.book import model

SPIDER, LEGS = "How many legs has a spider?", "A spider has 8 legs."
# The page's 30 seconds for a stalled download become 3.
IMPATIENT = """const plain = setTimeout;
    self.setTimeout = (call, time) => plain(call, time == 30000 ? 3000 : time)"""
NO_ROOM = "Cache.prototype.put = () => Promise.reject(new DOMException('', 'QuotaExceededError'))"
NO_BLOCKS = "IDBObjectStore.prototype.put = function () { this.transaction.abort() }"
LITTLE_MEMORY = """const {grow} = WebAssembly.Memory.prototype;
    WebAssembly.Memory.prototype.grow = function (pages) {
        return grow.call(this, this.buffer.byteLength > 120e6 ? 1e6 : pages);
    }"""
# From now on, a worker of this name runs this script before its own.
IN_A_WORKER = """([name, script]) => {
    const Plain = Worker, type = 'text/javascript';
    const module = text => URL.createObjectURL(new Blob([text], {type}));
    window.Worker = function (address, how) {
        const both = module(`import "${module(script)}"; import "${address}"`);
        return new Plain(String(address).includes(name) ? both : address, how);
    };
}"""


def stalls(source, out, requests):
    out.write(source.read(1000))
    requests.read()  # until the browser gives up


def is_damaged(source, out, requests):
    out.write(source.read()[::-1])


def test_the_site_has_the_model_in_small_pieces_with_its_licence():
    sizes = [path.stat().st_size for path in SITE.glob("model/*.bin")]
    assert max(sizes) <= 8 << 20 and 130e6 < sum(sizes) <= 150e6
    assert "SmolLM2-135M-Instruct" in (SITE / "model/NOTICE.txt").read_text("utf-8")
    assert "Apache License" in (SITE / "model/LICENSE.txt").read_text("utf-8")


def test_a_host_can_name_another_address_for_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "quantised_model", lambda: tmp_path / "revision")
    monkeypatch.setattr(model, "BUILD", tmp_path)
    (tmp_path / "revision").mkdir()
    (tmp_path / "revision/config.json").write_text("{}")
    model.publish_model(tmp_path / "site", "https://models.example/kestrel")
    listed = model.model_listing("https://models.example/kestrel")
    [piece] = listed["files"]["config.json"]
    assert listed["address"] == "https://models.example/kestrel/"
    assert (tmp_path / f"model/{piece['sha256']}.bin").read_text() == "{}"
    assert not (tmp_path / "site").exists()


def test_the_front_page_and_every_part_lead_to_it():
    for name in ["index", *(f"part{number}" for number in range(1, 7))]:
        article = (SITE / f"book/{name}.html").read_text("utf-8").partition("<article")[2]
        assert 'href="engine.html"' in article.partition("</article>")[0], name


def test_a_download_resumes_and_two_tabs_share_what_is_kept(profile, address, pieces):
    with visit(profile, address) as page:
        first = OnEngine(page)
        page.evaluate(IN_A_WORKER, ["model-worker", IMPATIENT])
        first.kept(0, 0)
        first.message.fill(SPIDER)
        first.message.press("Enter")
        assert first.status.inner_text() == "Press Load the model first."
        assert (first.button("Load the model").inner_text(), pieces.asked) == (
            "Load the model (142 MB)",
            [],
        )

        pieces.mishaps = {5: stalls, 7: is_damaged}
        first.press("Load the model")
        assert "nothing came for 30 seconds. Try again" in first.alert.inner_text()
        first.load("126 MB more")
        assert "a piece arrived damaged" in first.alert.inner_text()
        first.press("Load the model")
        total = len(list(SITE.glob("model/*.bin")))
        assert (first.alert.inner_text(), len(pieces.asked)) == ("", total + 2)

        page.keyboard.press("Enter")  # the box has the focus, and still holds the question
        first.wait()
        assert first.reply() == (LEGS, 0)
        assert (
            first.ask("And an ant? <img src=x>")[1] == 32 and not first.box.locator("img").count()
        )
        first.kept(142, 2)

        other = page.context.new_page()
        other.address = address
        second = OnEngine(other)
        second.load("kept in this browser")
        assert second.ask(SPIDER) == (LEGS, 32) and len(pieces.asked) == total + 2
        assert "32 from storage" in second.replies.inner_text()

        asked = {first: "Say only yes. " * 6 + SPIDER, second: "Say only no. " * 6 + SPIDER}
        for tab, question in asked.items():
            tab.button("New chat").click()
            tab.message.fill(question)
            tab.button("Send").click()
        for tab in asked:
            tab.wait()
        said = {tab: tab.reply()[0] for tab in asked}
        for tab, its_other in (first, second), (second, first):
            tab.button("New chat").click()
            assert tab.ask(asked[its_other]) == (said[its_other], 48)

        second.button("Delete the cache").click()
        second.kept(142, 0)
        second.button("Delete the model").click()
        second.kept(0, 0)
        assert second.button("Load the model").inner_text() == "Load the model (142 MB)"


def test_on_a_phone_with_no_room_to_store_a_scene_runs_and_stops_by_keyboard(browser, address):
    with visit(browser, address, **PHONE) as page:
        engine = OnEngine(page)
        page.evaluate(IN_A_WORKER, ["model-worker", NO_ROOM])
        page.evaluate(IN_A_WORKER, ["engine-worker", NO_BLOCKS])
        engine.button("Load the model").press("Enter")
        engine.wait()
        assert "no room to keep the model" in engine.alert.inner_text()
        assert engine.ask(SPIDER) == (LEGS, 0)
        assert "could not store the KV blocks" in engine.alert.inner_text()

        engine.button("Eight users at once").press("Space")
        engine.replies.nth(7).get_by_text("First token").wait_for(timeout=LONG)
        assert re.search(r"[1-9] shared", engine.box.locator(".pool").get_attribute("aria-label"))
        engine.button("Stop").press("Enter")
        engine.wait()
        assert engine.status.inner_text() == "Stopped."
        assert engine.box.locator("[data-tokens-per-second]").count() == 8
        assert engine.replies.last.locator(".aside").inner_text().startswith("Stopped.")
        expect(engine.box.locator(".steps tr")).to_have_count(9)
        page.mouse.move(0, 0)  # or a link may come under it
        assert [*faults(page), *violations(page)] == []
        page.emulate_media(color_scheme="dark")
        page.wait_for_selector("html[data-theme=dark]")
        assert violations(page, only_contrast=True) == []


def test_a_part_that_passes_runs_in_the_engine_and_one_that_raises_is_named(profile, address):
    with visit(profile, address) as page:
        go(page, 22)
        exercise = OnPage(page, "grow_table")
        assert exercise.button("Run in the engine").is_hidden()
        code = exercise.our_answer().replace(
            "    missing =", "    assert request.params.max_tokens != 200, 'oh'\n    missing =", 1
        )
        assert exercise.check(code).startswith("Passed")
        exercise.button("Run in the engine").click()
        exercise.button("Load the model").filter(has_text="142 MB").click()
        calls = exercise.box.locator(".calls li")
        calls.first.wait_for(timeout=LONG)
        assert "request 1's block_table: [] → [0, 1, 2]" in calls.first.inner_text()
        assert "Paris" in exercise.box.get_by_role("article").first.inner_text()
        assert violations(page, "#exercise-grow_table") == []

        exercise.box.get_by_role("link", name="Your engine").click()
        page.wait_for_url("**/book/engine.html")
        engine = OnEngine(page)
        page.evaluate(IN_A_WORKER, ["engine-worker", LITTLE_MEMORY])
        engine.load("kept in this browser")
        assert "not enough memory" in engine.alert.inner_text()
        engine = OnEngine(page)
        engine.press("Load the model")
        assert engine.yours() == ["grow_table"]
        assert engine.ask(SPIDER)[0] == LEGS and engine.replies.count() == 1
        said = engine.box.locator(".fault").inner_text()
        assert said.startswith("Your grow_table raised AssertionError: oh") and engine.yours() == []

        page.get_by_role("checkbox", name="Run your grow_table").check()
        engine.ask("And an ant?")
        assert engine.box.locator(".fault").count() == 2
