"""One HTTP request's share of the engine, and the news that passes between them (day 30)."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kestrel.engine.request import Request, Result, Top
from kestrel.serve.errors import ApiError

MOST_UNREAD = 256  # updates. Past this, news waits, and then comes several tokens at a time.
MOST_SCORED = 64  # tokens in one event of a stream, which the HTTP thread writes without a pause


class Call(NamedTuple):
    """A reply's call of a tool."""

    id: str
    name: str
    arguments: str  # JSON


class Counts(NamedTuple):
    """A choice's tokens so far."""

    prompt: int = 0
    cached: int = 0  # of the prompt's
    generated: int = 0
    thinking: int = 0  # of those generated


@dataclass(frozen=True)
class Update:
    """What one choice has gained since its last update. A copy, so any thread may read it."""

    index: int
    first: bool
    text: str
    token_ids: list[int]
    logprobs: Sequence[float | None] | None
    result: Result | None  # on the last one
    top_logprobs: Sequence[Top | None] | None = None
    calls: Sequence[Call] = ()  # on the last one
    reasoning: str = ""  # what the model has thought meanwhile
    cut: str = ""  # on the last one: the stop string that ended it, and what came with that
    counts: Counts = Counts()  # noqa: RUF009 (a tuple cannot change)

    def pieces(self, size: int) -> Iterator["Update"]:
        """The same news, with the scores of only a few tokens in each update."""
        if self.logprobs is None or len(self.token_ids) <= size:
            yield self
            return
        for start in range(0, len(self.token_ids), size):
            part = slice(start, start + size)
            top = self.top_logprobs and self.top_logprobs[part]
            piece = replace(
                self, token_ids=self.token_ids[part], logprobs=self.logprobs[part], top_logprobs=top
            )
            if start:
                piece = replace(piece, first=False, text="", reasoning="")
            yield (
                piece if part.stop >= len(self.token_ids) else replace(piece, result=None, calls=())
            )


class Job:
    """A job has one engine request for each choice that the client asked for."""

    def __init__(
        self,
        requests: list[Request],
        stream: bool,
        opening: bool = False,
        echoes: Sequence[str] = (),
    ) -> None:
        self.requests, self.stream = requests, stream
        self.opening = opening and stream  # whether each choice starts with an empty update
        self.echoes = echoes  # each choice's prompt, if the client wants that back
        self.cancelled = False  # set by the HTTP thread; the engine's looks at it every step
        self.mailbox: asyncio.Queue[Update | ApiError] = asyncio.Queue()
        self.open = dict.fromkeys(range(len(requests)), (0, 0, 0))  # how much has been sent

    @property
    def over(self) -> bool:
        """Whether the engine is done with it, and its client has read it all or has left."""
        return not self.open and (self.cancelled or self.mailbox.empty())

    def news(self) -> Iterator[Update]:
        """On the engine's thread. Unless the client is reading a stream, only an ending is news."""
        reading = self.stream and self.mailbox.qsize() < MOST_UNREAD
        for index, (tokens, characters, thought) in list(self.open.items()):
            request = self.requests[index]
            generated = len(request.tokens) - request.prompt_tokens
            if request.finish_reason is None and not (reading and generated > tokens):
                continue
            text, reasoning = request.text, getattr(request.reply, "reasoning", "")
            self.open[index] = generated, len(text), len(reasoning)
            if request.finish_reason:
                del self.open[index]
            counts = Counts(request.prompt_tokens, request.cached_tokens)
            if tokens == 0 and self.opening:
                yield Update(index, True, "", [], None, None, counts=counts)
            thinking = getattr(request.reply, "thinking_tokens", 0)
            update = Update(
                index=index,
                first=tokens == 0 and not self.opening,
                text=text[characters:],
                token_ids=request.tokens[request.prompt_tokens + tokens :],
                logprobs=request.logprobs[tokens:] if request.params.logprobs else None,
                result=request.result,
                top_logprobs=request.top_logprobs[tokens:generated] or None,
                calls=getattr(request.reply, "calls", ()),
                reasoning=reasoning[thought:],
                cut=getattr(request.reply, "cut", ""),
                counts=counts._replace(generated=generated, thinking=thinking),
            )
            yield self._after_the_prompt(update) if update.first and self.echoes else update

    async def updates(self) -> AsyncIterator[Update]:
        """On the HTTP thread. It ends when every choice has, or raises what the job failed of."""
        unfinished = len(self.requests)
        while unfinished:
            if isinstance(update := await self.mailbox.get(), ApiError):
                raise update
            unfinished -= update.result is not None
            for piece in update.pieces(MOST_SCORED) if self.stream else [update]:
                yield piece
                if piece is not update:
                    await asyncio.sleep(0)

    def _after_the_prompt(self, update: Update) -> Update:
        request = self.requests[update.index]
        logprobs = [*request.prompt_logprobs, *request.logprobs]
        top = [*request.prompt_top_logprobs, *(update.top_logprobs or ())]
        return replace(
            update,
            text=self.echoes[update.index] + update.text,
            token_ids=list(request.tokens),
            logprobs=logprobs if request.params.logprobs else None,
            top_logprobs=top if request.params.top_logprobs else None,
        )
