"""Do the page's jobs: a turn of the chat, a scene, or a short run of one part.

A job is a generator of events. `web/src/engine/protocol.ts` describes both.
"""

import gc
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from kestrel import LLM, SamplingParams
from kestrel.course.language.speaking import translate
from kestrel.course.page.engine.blame import Deadline, Hang, PartFault, fault_of
from kestrel.course.page.engine.building import arguments_for, new_llm, store_name
from kestrel.course.page.engine.calls import Calls
from kestrel.course.page.engine.roster import Roster
from kestrel.course.page.engine.scenes import SCENES, Ask, Scene, chat_turn, scene_for
from kestrel.course.page.engine.trial import Trial
from kestrel.course.page.engine.views import Reply, Views
from kestrel.course.page.folder import set_folder
from kestrel.course.reader.parts import Part
from kestrel.course.reader.seams import SHAPE_KV
from kestrel.engine.intake import PromptTooLong
from kestrel.engine.request import Request

MODEL, CACHES = Path("/model"), Path("/caches")  # the worker fills both
SCRATCH = CACHES / "scratch"
OPTIONS = {
    "max_model_len": 3072,
    "max_num_seqs": 8,
    "max_num_batched_tokens": 64,  # Stop waits for a step, and more would be no faster
    "cache_bytes": 48 << 20,
}
ROUNDS_OTHERWISE = "it rounds in its own way, so its bits are not ours, and may depend on the batch"
TOO_LONG = (
    "The conversation is longer than the 3,072 tokens that this engine holds. Start a new chat."
)
Event = dict[str, Any]


class Session:
    def __init__(self) -> None:
        self.stopping = False
        self._deadline = Deadline()
        self._trial: Trial | None = None
        self._roster = Roster([], self._deadline)
        self._source: object = None  # what the roster was loaded from
        self._tried: list[Part] = []  # the last that passed the trial
        self._names: list[str] = []  # of the reader's parts that run now
        self._views: Views | None = None  # of the engine that was built last
        self._built_from: object = None
        self._shaping: object = None  # what its model was made with
        self._numbers: dict[Request, int] = {}
        self._calls: Calls | None = None

    def run(self, job: str) -> Iterator[str]:
        self.stopping = False
        return map(json.dumps, self._events(json.loads(job)))

    def _events(self, job: Event) -> Iterator[Event]:
        """After a fault the job starts again, with ours in that part's place."""
        self._load(job)
        while not self.stopping:
            try:
                yield from self._attempt(job)
                return
            except PartFault as fault:
                self._roster.set_aside(fault)
                event = {"kind": "fault", "names": fault.names, "message": str(fault)}
            except PromptTooLong:
                yield {"kind": "error", "message": translate(TOO_LONG)}
                return
            self._drop()
            yield event

    def _load(self, job: Event) -> None:
        if self._source != (source := (job["files"], job["parts"])):
            self._drop()
            set_folder(job["files"])
            self._roster, self._source = Roster(job["parts"], self._deadline), source
        for name in job["again"]:
            self._roster.faults.pop(name, None)

    def _attempt(self, job: Event) -> Iterator[Event]:
        scene = self._scene(job)
        parts = self._roster.running(job["off"], guessing=scene.draft is not None)
        self._names = [part.name for part in parts]
        if parts and parts != self._tried:
            self._trial = self._trial or Trial(self._deadline)
            rounding = self._trial.require_same_bits(parts)
            self._roster.notes, self._tried = dict.fromkeys(rounding, ROUNDS_OTHERWISE), parts
        yield {"kind": "parts", "parts": self._roster.standings(job["off"], bool(scene.draft))}
        alone = job["kind"] == "part"
        if alone and not parts:
            return
        self._numbers.clear()
        self._calls = Calls(str(parts[0].path), self._facts, self._numbers) if alone else None
        folder = CACHES / store_name(parts) if scene.kept else SCRATCH if scene.restarts else None
        if scene.kept:
            yield {"kind": "pull", "folder": str(folder)}
        else:
            shutil.rmtree(SCRATCH, ignore_errors=True)
        with self._calls.recording() if self._calls else nullcontext():
            for number, asks in enumerate(scene.rounds):
                if number == 0 or scene.restarts:
                    self._build(parts, scene, folder)
                yield from self._round(asks, scene, folder)
                if self.stopping:
                    break
        if self._calls:
            yield {"kind": "calls", "count": self._calls.count, "calls": self._calls.shown()}

    def _scene(self, job: Event) -> Scene:
        if job["kind"] == "part":
            return scene_for([seam for part in self._roster.loaded for seam in part.seams])
        if job["kind"] == "scene":
            return SCENES[job["scene"]]
        return chat_turn(job) if job["kind"] == "chat" else Scene([[]])

    def _build(self, parts: list[Part], scene: Scene, folder: Path | None) -> None:
        """The weights are loaded again only if a part that reads or uses them has changed."""
        if scene.kept and self._built_from == (parts, folder):
            return
        shaping = [part for part in parts if part.is_at(SHAPE_KV)], scene.draft
        watched = self._calls and shaping[0]  # so that the part is seen at work on the weights
        same = self._views and self._shaping == shaping and not watched
        model = self._llm.engine.runner.model if same else None
        self._drop()
        with self._blaming():
            options = {"num_blocks": scene.blocks, "cache_dir": folder, "draft": scene.draft}
            self._views = Views(new_llm(MODEL, arguments_for(parts, model), **OPTIONS | options))
        self._built_from, self._shaping = (parts, folder) if scene.kept else None, shaping

    def _drop(self) -> None:
        """Two engines would not fit in a tab."""
        self._views = self._built_from = None
        gc.collect()

    def _round(self, asks: Sequence[Ask], scene: Scene, folder: Path | None) -> Iterator[Event]:
        replies, coming, steps = list[Reply](), list(asks), 0
        while (coming and not self.stopping) or not all(reply.ended for reply in replies):
            while coming and coming[0].after_steps <= steps and not self.stopping:
                replies.append(self._submit(ask := coming.pop(0), scene.temperature))
                question = ask.messages[-1]["content"]
                yield {"kind": "asked", "number": replies[-1].number, "question": question}
            event, steps = self._step(replies), steps + 1
            if any(news["end"] for news in event["replies"]):
                yield from self._save(scene, folder)  # first, so that the tab can then be closed
            yield event

    def _save(self, scene: Scene, folder: Path | None) -> Iterator[Event]:
        """Blocks are written only here, while no other tab can change the storage."""
        if scene.kept:
            yield {"kind": "lock", "folder": str(folder)}
        with self._blaming():
            self._llm.flush()
        if scene.kept:
            yield {"kind": "push", "folder": str(folder)}

    def _submit(self, ask: Ask, temperature: float) -> Reply:
        params = SamplingParams(max_tokens=ask.most_tokens, temperature=temperature, seed=0)
        request = self._llm.engine.intake(ask.conversation(), params, None)
        self._numbers[request] = len(self._numbers) + 1
        with self._blaming():
            self._llm.engine.submit(request)
        return Reply(self._numbers[request], request)

    def _step(self, replies: Sequence[Reply]) -> Event:
        assert self._views
        if self._calls:
            self._calls.step += 1
        with self._blaming():
            if self.stopping:
                self._llm.engine.abort(*(reply.request for reply in replies))
            else:
                self._llm.engine.step()
            for reply in replies:
                if reply.request.error:
                    raise reply.request.error
            return self._views.after_step(replies)

    @property
    def _llm(self) -> LLM:
        assert self._views
        return self._views.llm

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            with self._deadline.running():
                yield
        except (Exception, SystemExit, Hang) as error:
            if not self._names or isinstance(error.__cause__, MemoryError):  # as `room_for` has it
                raise
            raise fault_of(error, self._names) from None

    def _facts(self) -> dict[str, object]:
        """What a part may change, in the words of the book."""
        if not self._views:
            return {}
        scheduler = self._views.scheduler
        facts: dict[str, object] = {"free blocks": scheduler.pool.free}
        facts["cached blocks"] = len(scheduler.cache.tree.entries)  # type: ignore[attr-defined]
        facts |= {"running": list(scheduler.running), "waiting": list(scheduler.waiting)}
        for request, number in self._numbers.items():
            facts[f"request {number}'s tokens"] = len(request.tokens)
            facts[f"request {number}'s computed"] = request.computed
            facts[f"request {number}'s block_table"] = list(request.block_table)
        return facts
