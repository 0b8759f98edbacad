"""Write a reply as a list of blocks: thinking, then text, then calls of tools (day 30).

Both protocols stream a block as a start, some additions and an end. A reply in one piece is built
by the same steps, so the two cannot differ.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Literal

from kestrel.serve.errors import ApiError
from kestrel.serve.job import Call, Update
from kestrel.serve.protocol import GenerationRequest
from kestrel.serve.replies import Decoder, Json, TextReply, event
from kestrel.serve.translations.request import TranslatedChat

Kind = Literal["thinking", "text", "call"]
Events = Iterator[Json]
NO_NEWS = ":\n\n"  # a comment. Without it, a proxy could time out while a long call is written


@dataclass
class Block:
    index: int
    kind: Kind
    call: Call | None
    text: str = ""  # so far. A call's text is its arguments
    status: Literal["in_progress", "completed", "incomplete"] = "in_progress"


class BlockReply(TextReply):
    body: TranslatedChat

    def __init__(self, body: GenerationRequest, model: str, decode: Decoder) -> None:
        super().__init__(body, model, decode)
        self.blocks: list[Block] = []
        self._unsent = ""  # white space alone starts no block, since calls may follow it

    def whole(self, updates: list[Update]) -> Json:
        [update] = updates
        list(self._grow(update))
        return self.snapshot(update)

    async def events(self, update: Update, rest: AsyncIterator[Update]) -> AsyncIterator[str]:
        yield self._written(self.opening(update))
        try:
            while not update.result:
                yield self._written(self._grow(update)) or NO_NEWS
                update = await anext(rest)
        except ApiError as error:  # too late for a status: the 200 has gone
            yield self._written(self.failure(error, update))
        else:
            yield self._written(self._grow(update)) + self._written(self.ending(update))

    def _written(self, events: Events) -> str:
        return "".join(f"event: {each['type']}\n{event(each)}" for each in events)

    def _grow(self, update: Update) -> Events:
        if update.reasoning and not self.body.hides_reasoning:
            yield from self._add("thinking", update.reasoning)
        self._unsent += update.text
        is_all = update.result and not update.calls and (self._unsent or not self.blocks)
        if is_all or self._unsent.strip() or (self._unsent and self._is_in("text")):
            yield from self._add("text", self._unsent)
            self._unsent = ""
        if update.result:
            for call in update.calls:
                yield from self._add("call", call.arguments, call)
            yield from self._end_block(is_cut=update.result.finish_reason == "length")

    def _is_in(self, kind: Kind) -> bool:
        return bool(self.blocks) and self.blocks[-1].kind == kind

    def _add(self, kind: Kind, text: str, call: Call | None = None) -> Events:
        if call or not self._is_in(kind):
            yield from self._end_block(is_cut=False)
            self.blocks.append(Block(len(self.blocks), kind, call))
            yield from self.block_start(self.blocks[-1])
        self.blocks[-1].text += text
        yield self.block_delta(self.blocks[-1], text)

    def _end_block(self, is_cut: bool) -> Events:
        if self.blocks:
            self.blocks[-1].status = "incomplete" if is_cut else "completed"
            yield from self.block_end(self.blocks[-1])

    def reuse(self, update: Update) -> Json:
        """Where the prompt's KV came from, if the client asked."""
        if not (self.body.explain_cache and update.result):
            return {}
        return {"reuse": self.usage({0: update.result})["prompt_tokens_details"]["reuse"]}

    # Each protocol says these in its own way.

    def snapshot(self, update: Update) -> Json:
        """The reply's object, as of this update."""
        raise NotImplementedError

    def opening(self, update: Update) -> Events:
        raise NotImplementedError

    def block_start(self, block: Block) -> Events:
        raise NotImplementedError

    def block_delta(self, block: Block, text: str) -> Json:
        raise NotImplementedError

    def block_end(self, block: Block) -> Events:
        raise NotImplementedError

    def ending(self, update: Update) -> Events:
        raise NotImplementedError

    def failure(self, error: ApiError, update: Update) -> Events:
        """`update` is the last that came."""
        raise NotImplementedError
