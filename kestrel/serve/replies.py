"""Write the engine's news as OpenAI's objects, whole or as a stream of events (day 30)."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from kestrel.engine.request import Result
from kestrel.engine.text import UNFINISHED, TextStream
from kestrel.serve.errors import ApiError
from kestrel.serve.job import Update
from kestrel.serve.records import reply_id

if TYPE_CHECKING:
    from kestrel.serve.protocol import ChatCompletionRequest, GenerationRequest

Json = dict[str, Any]


def event(data: Json) -> str:
    """A server-sent event. JSON escapes line breaks, so no text can end the event early."""
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n"


@dataclass(frozen=True)
class Decoder:
    """Gives the text of some token ids, as it reads in the middle of a reply."""

    decode: Callable[[Sequence[int]], str]
    bytes_of: Callable[[int], bytes]

    def __call__(self, token_ids: Sequence[int]) -> str:
        return self.decode(token_ids)


class TextReply:
    """The reply of /v1/completions."""

    prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, body: GenerationRequest, model: str, decode: Decoder) -> None:
        self.body, self.decode = body, decode
        self.piece = cache(lambda token: decode([token]))
        self.streams: dict[int, TextStream] = defaultdict(partial(TextStream, decode, ()))
        self.wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        self.head = {
            "id": reply_id(self.prefix),
            "object": self.chunk_object if body.stream else self.whole_object,
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, updates: list[Update]) -> Json:
        """The reply in one piece, from one update for each choice."""
        updates = sorted(updates, key=lambda update: update.index)
        usage = self.usage({update.index: update.result for update in updates if update.result})
        return self.head | {"choices": [self.choice(update) for update in updates], "usage": usage}

    async def events(self, update: Update, rest: AsyncIterator[Update]) -> AsyncIterator[str]:
        """The reply as server-sent events: the first update's, and then the rest."""
        head, results = self.head | ({"usage": None} if self.wants_usage else {}), {}
        try:
            while True:
                yield event(head | {"choices": [self.choice(update)]})
                if update.result:
                    results[update.index] = update.result
                update = await anext(rest)
        except ApiError as error:  # too late for a status: the 200 has gone
            yield event(error.body())
        except StopAsyncIteration:
            if self.wants_usage:
                yield event(head | {"choices": [], "usage": self.usage(results)})
            yield "data: [DONE]\n\n"

    def usage(self, results: dict[int, Result]) -> Json:
        """A prompt counts once, however many choices continue it."""
        firsts = [results[index] for index in sorted(results) if index % (self.body.n or 1) == 0]
        prompt = sum(result.prompt_tokens for result in firsts)
        completion = sum(len(result.token_ids) for result in results.values())
        details: Json = {"cached_tokens": sum(result.cached_tokens for result in firsts)}
        if self.body.explain_cache:  # only on request: a strict client refuses an unknown field
            # With no salt, the earlier prompt may be anybody's, and the place would spell it out.
            hidden: Json = {} if self.body.cache_salt else {"differs_at": None}
            details["reuse"] = [result.reuse._replace(**hidden).plain() for result in firsts]
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": details,
        }

    def choice(self, update: Update) -> Json:
        """One update, as an item of "choices"."""
        return {
            "index": update.index,
            **self.words(update),
            "logprobs": None if update.logprobs is None else self.scores(update),
            "finish_reason": update.result.finish_reason if update.result else None,
        }

    def words(self, update: Update) -> Json:
        """The field of a choice that holds its text."""
        return {"text": update.text}

    def scores(self, update: Update) -> Json:
        """The tokens' log-probabilities, their rivals', and where each token starts in the text."""
        tokens, values = list(map(self._name, update.token_ids)), update.logprobs or []
        offsets, stream = [], self.streams[update.index]
        for token in update.token_ids:
            offsets.append(len(stream.text))
            stream.add(token, last=False)
        listed = None
        if update.top_logprobs:
            places = zip(update.top_logprobs, update.token_ids, values, strict=True)
            listed = [top and self._by_text(top | {token: value}) for top, token, value in places]
        return {
            "tokens": tokens,
            "token_logprobs": values,
            "top_logprobs": listed,
            "text_offset": offsets,
        }

    def _by_text(self, top: dict[int, Any]) -> Json:
        """Markers all have the same text: none. The likeliest stands."""
        named: Json = {}
        for token, value in top.items():
            named.setdefault(self._name(token), value)
        return named

    def _name(self, token: int) -> str:
        """Part of a character has no text, so it is named by its bytes, as OpenAI does it."""
        if UNFINISHED not in (text := self.piece(token)):
            return text
        return "bytes:" + repr(self.decode.bytes_of(token))[2:-1]


class ChatReply(TextReply):
    """The reply of /v1/chat/completions."""

    body: ChatCompletionRequest
    prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def words(self, update: Update) -> Json:
        role = {"role": "assistant", "refusal": None} if update.first else {}
        return {"delta" if self.body.stream else "message": role | {"content": update.text}}

    def choice(self, update: Update) -> Json:
        """A reply's calls of tools come whole, with its last update."""
        choice = super().choice(update)
        said = choice["delta" if self.body.stream else "message"]
        if update.reasoning and not self.body.hides_reasoning:
            said["reasoning_content"] = update.reasoning
        if update.calls:
            said["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
                | ({"index": index} if self.body.stream else {})
                for index, (id_, name, arguments) in enumerate(update.calls)
            ]
            if not self.body.stream and not update.text.strip():
                said["content"] = None
            if choice["finish_reason"] == "stop":
                choice["finish_reason"] = "tool_calls"
        return choice

    def scores(self, update: Update) -> Json:
        tops = update.top_logprobs or [None] * len(update.token_ids)
        content = [
            self._scored(token, value)
            | {"top_logprobs": [self._scored(*rival) for rival in (top or {}).items()]}
            for token, value, top in zip(update.token_ids, update.logprobs or (), tops, strict=True)
        ]
        return {"content": content, "refusal": None}

    def _scored(self, token: int, logprob: float | None) -> Json:
        text = self.piece(token)
        spelt = self.decode.bytes_of(token) if UNFINISHED in text else text.encode()
        return {"token": text, "logprob": logprob, "bytes": list(spelt)}
