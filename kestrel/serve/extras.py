"""The routes that write no reply: tokenising, what vLLM's router asks, and clearing (day 30)."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from kestrel.serve.chat_fields import Message, Tool
from kestrel.serve.errors import ApiError
from kestrel.serve.fields import Items
from kestrel.serve.loop import EngineLoop
from kestrel.serve.protocol import (
    Body,
    ChatCompletionRequest,
    CompletionRequest,
    GenerationRequest,
    Salt,
)
from kestrel.serve.reading import RequestReader
from kestrel.serve.translations.messages_request import CountRequest
from kestrel.serve.workers import LIGHT_BYTES, LongResponse


class TokenizeRequest(Body):
    model: str | None = None
    prompt: str | None = None
    messages: Annotated[Items[Message], Field(min_length=1)] | None = None
    tools: Items[Tool] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None
    add_special_tokens: bool | None = None
    return_token_strs: bool | None = None


class DetokenizeRequest(Body):
    model: str | None = None
    tokens: Items[Annotated[int, Field(ge=0)]]


class ResetRequest(Body):
    cache_salt: Salt | None = None


class Extras:
    def __init__(self, loop: EngineLoop, reader: RequestReader) -> None:
        self.loop, self.reader = loop, reader

    def add_to(self, router: APIRouter) -> None:
        routes: dict[str, Callable[[Request], Awaitable[Response]]] = {
            "/tokenize": self.tokenize,
            "/detokenize": self.detokenize,
            "/v1/messages/count_tokens": self.count,
            "/v1/chat/completions/render": self.render_chat,
            "/v1/completions/render": self.render_text,
            "/reset_prefix_cache": self.reset,
            "/flush_cache": self.reset,  # the name by which routers ask every replica
        }
        for path, route in routes.items():
            router.post(path)(route)

    async def tokenize(self, http: Request) -> Response:
        """Counting is how a client learns that a text is too long, so the context is no limit."""
        body = await self.reader.read(http, TokenizeRequest)
        self.reader.require_model(body.model)
        if (body.prompt is None) == (body.messages is None):
            raise ApiError(400, "Send either prompt or messages.", param="prompt")
        if body.messages and body.add_special_tokens:
            raise ApiError(400, "A chat's template adds them.", param="add_special_tokens")
        return await self._respond(body, partial(self._tokenized, body))

    async def detokenize(self, http: Request) -> Response:
        body = await self.reader.read(http, DetokenizeRequest)
        self.reader.require_model(body.model)
        return await self._respond(body, partial(self._detokenized, body))

    async def count(self, http: Request) -> Response:
        """As for `tokenize`, the context is no limit."""
        body = await self.reader.read(http, CountRequest)
        self.reader.require_model(body.chat.model)
        return await self._respond(body, lambda: {"input_tokens": len(self._encoded(body.chat))})

    async def render_chat(self, http: Request) -> Response:
        """The token ids that the same body would be run on. A router chooses by them."""
        body = await self.reader.read(http, ChatCompletionRequest)
        return await self._respond(body, lambda: self._rendered(body)[0])

    async def render_text(self, http: Request) -> Response:
        body = await self.reader.read(http, CompletionRequest)
        self.loop.require_few_enough(body.replies)
        return await self._respond(body, partial(self._rendered, body))

    async def reset(self, http: Request) -> Response:
        """A client clears only what its own requests could hit."""
        if "cache_salt" in http.query_params:
            raise ApiError(400, "Send cache_salt in a JSON body.", param="cache_salt")
        size = http.headers.get("transfer-encoding") or int(http.headers.get("content-length", 0))
        sent = (await self.reader.read(http, ResetRequest)).cache_salt if size else None
        loop, salt = self.loop, self.reader.keys.salt(http.headers, sent)
        try:
            await loop.between_steps(
                partial(loop.llm.reset_prefix_cache, cache_salt=salt, unsalted=salt is None)
            )
        except OSError as error:
            raise ApiError(503, f"Memory is cleared, but not every tier below. {error}") from None
        return JSONResponse({"success": True})

    async def _respond(self, body: Body, content: Callable[[], object]) -> Response:
        return await self.reader.workers.run(
            lambda: LongResponse(content()), body.size > LIGHT_BYTES
        )

    def _rendered(self, body: GenerationRequest) -> list[dict[str, Any]]:
        self.reader.require_model(body.model)
        about = {"model": self.reader.name, "cache_salt": body.cache_salt}
        return [about | {"token_ids": ids} for _, ids in self.loop.admission.prompt_tokens(body)]

    def _encoded(self, body: ChatCompletionRequest) -> list[int]:
        with ApiError.blaming("messages"):
            return self.loop.llm.tokenizer.encode_chat(**vars(self.loop.admission.chat(body)))

    def _tokenized(self, body: TokenizeRequest) -> dict[str, Any]:
        loop, tokenizer = self.loop, self.loop.llm.tokenizer
        if body.prompt is not None:
            with ApiError.blaming("prompt"):
                tokens = tokenizer.encode(body.prompt, body.add_special_tokens is not False)
        else:
            shared = TokenizeRequest.model_fields.keys() & ChatCompletionRequest.model_fields
            chat = ChatCompletionRequest.model_construct(**{k: getattr(body, k) for k in shared})
            tokens = self._encoded(chat)
        pieces = tokenizer.pieces(tokens) if body.return_token_strs else None
        found = {"count": len(tokens), "max_model_len": loop.engine.max_len}
        return found | {"tokens": tokens, "token_strs": pieces}

    def _detokenized(self, body: DetokenizeRequest) -> dict[str, Any]:
        llm = self.loop.llm
        if max(body.tokens, default=0) >= (size := llm.engine.intake.vocab_size):
            raise ApiError(400, f"The last token id is {size - 1}.", param="tokens")
        return {"prompt": llm.tokenizer.spell(body.tokens)}
