"""The server's routes (day 30)."""

import asyncio
import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kestrel.serve.errors import ApiError
from kestrel.serve.extras import Extras
from kestrel.serve.job import Job, Update
from kestrel.serve.loop import CLOSING, EngineLoop
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest, GenerationRequest
from kestrel.serve.reading import RequestReader
from kestrel.serve.records import VISIT
from kestrel.serve.refusals import no_such_route, refusal
from kestrel.serve.replies import ChatReply, Decoder, TextReply
from kestrel.serve.translations.messages_reply import MessagesReply
from kestrel.serve.translations.messages_request import MessagesRequest
from kestrel.serve.translations.request import Translated
from kestrel.serve.translations.responses_reply import ResponsesReply
from kestrel.serve.translations.responses_request import ResponsesRequest
from kestrel.serve.workers import LIGHT_BYTES, LIGHT_SCORES, LongResponse


@dataclass
class Api:
    """The routes of one server."""

    chat_reply: ClassVar[type[ChatReply]] = ChatReply

    loop: EngineLoop
    reader: RequestReader
    started: int = field(default_factory=lambda: int(time.time()))
    watchers: set[asyncio.Task[None]] = field(default_factory=set)  # asyncio holds tasks weakly

    @property
    def name(self) -> str:
        """Of the model, as clients must give it."""
        return self.reader.name

    def app(self) -> FastAPI:
        """A FastAPI application with every route."""
        guarded = APIRouter(dependencies=[Depends(self.reader.require_key)])
        guarded.post("/v1/chat/completions")(self.chat)
        guarded.post("/v1/completions")(self.complete)
        guarded.post("/v1/responses")(self.responses)
        guarded.post("/v1/messages")(self.messages)
        guarded.get("/v1/models")(self.models)
        guarded.get("/v1/models/{name:path}")(self.model)
        guarded.get("/metrics")(self.metrics)
        Extras(self.loop, self.reader).add_to(guarded)
        app = FastAPI(openapi_url=None)
        app.get("/health")(self.health)
        app.include_router(guarded)
        for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
            app.add_exception_handler(kind, self.refuse)
        return app

    async def chat(self, http: Request) -> Response:
        """The route /v1/chat/completions."""
        body = await self.reader.read(http, ChatCompletionRequest)
        return await self.answer(http, self.as_tenant(http, body), self.chat_reply)

    async def complete(self, http: Request) -> Response:
        body = await self.reader.read(http, CompletionRequest)
        return await self.answer(http, self.as_tenant(http, body), TextReply)

    async def responses(self, http: Request) -> Response:
        return await self.translate(http, ResponsesRequest, ResponsesReply)

    async def messages(self, http: Request) -> Response:
        return await self.translate(http, MessagesRequest, MessagesReply)

    async def translate(
        self, http: Request, kind: type[Translated], shape: type[TextReply]
    ) -> Response:
        """Answer a request of another protocol as the chat that it stands for."""
        body = await self.reader.read(http, kind)
        with kind.in_own_names():
            return await self.answer(http, self.as_tenant(http, body.chat), shape)

    async def models(self) -> Response:
        return JSONResponse({"object": "list", "data": [self.card()]})

    async def model(self, name: str) -> Response:
        self.require_model(name)
        return JSONResponse(self.card())

    async def metrics(self) -> Response:
        return Response(self.loop.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def health(self) -> Response:
        if self.loop.deadline < math.inf:
            raise ApiError(503, CLOSING)
        if not self.loop.healthy:
            raise ApiError(503, "The engine's latest step failed. The server's log says why.")
        return JSONResponse({"status": "ok"})

    async def answer(
        self, http: Request, body: GenerationRequest, shape: type[TextReply]
    ) -> Response:
        """Run a request, and reply in one piece or as a stream, as it asked."""
        self.require_model(body.model)
        reply, job = shape(body, self.name, self.decode), await self.new_job(body)
        self.loop.submit(job)
        self.watch(http, job)
        updates = job.updates()
        if not body.stream:
            return await self.whole(reply, [update async for update in updates])
        first = await anext(updates)  # until there is a token, a failure can still be a 500
        headers = {"Cache-Control": "no-cache"}
        return StreamingResponse(reply.events(first, updates), 200, headers, "text/event-stream")

    async def whole(self, reply: TextReply, updates: list[Update]) -> Response:
        """A reply in one piece. With log-probabilities, writing it can take seconds."""
        heavy = sum(len(update.logprobs or ()) for update in updates) > LIGHT_SCORES
        return await self.reader.workers.run(lambda: LongResponse(reply.whole(updates)), heavy)

    @property
    def decode(self) -> Decoder:
        return self.loop.admission.decode

    def as_tenant(self, http: Request, body: GenerationRequest) -> GenerationRequest:
        body.cache_salt = self.reader.keys.salt(http.headers, body.cache_salt)
        return body

    def watch(self, http: Request, job: Job) -> None:
        """Cancel the job if its client hangs up."""
        self.watchers.add(watcher := asyncio.create_task(cancel_on_hanging_up(http, job)))
        watcher.add_done_callback(self.watchers.discard)

    async def new_job(self, body: GenerationRequest) -> Job:
        """Turn a request's prompts into tokens, and make a job of them."""
        self.loop.require_room(body.replies)  # before the cost of tokenising
        heavy = body.has_grammar or body.size > LIGHT_BYTES
        job = await self.reader.workers.run(partial(self.loop.admission.job, body), heavy)
        if visit := VISIT.get():
            visit.requests, visit.choices = job.requests, body.n or 1
        return job

    def require_model(self, name: str | None) -> None:
        """Refuse, with a 404, a request that names another model."""
        self.reader.require_model(name)

    def card(self) -> dict[str, object]:
        card = {"id": self.name, "object": "model", "created": self.started, "owned_by": "kestrel"}
        return card | {"max_model_len": self.loop.engine.max_len}

    async def refuse(self, http: Request, error: Exception) -> Response:
        headers, path = dict[str, str](), http.scope["path"]
        if isinstance(error, ClientDisconnect):  # nobody will read this
            return Response(status_code=400)
        if isinstance(error, HTTPException):
            headers |= error.headers or {}
            other = ApiError(error.status_code, f"{error.detail}: {http.method} {path[:200]!r}.")
            error = no_such_route(path) if error.status_code == 404 else other
        if not isinstance(error, ApiError):
            error = ApiError(500, f"The server failed with {type(error).__name__}.")
        response = refusal(path, error, headers)
        if not getattr(http.state, "hung_up", False):
            self.loop.metrics.errors.labels(response.status_code).inc()
        return response


async def cancel_on_hanging_up(http: Request, job: Job) -> None:
    """A disconnect comes when the client leaves or the reply is complete, so it always comes."""
    try:
        while (await http.receive())["type"] != "http.disconnect":
            pass
    finally:
        job.cancelled = http.state.hung_up = True
