"""The server's routes, and the checks that a request passes on its way in (day 30)."""

import asyncio
import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kestrel.serve.access import Keys
from kestrel.serve.errors import ApiError
from kestrel.serve.extras import Extras
from kestrel.serve.fields import log_once
from kestrel.serve.job import Job, Update
from kestrel.serve.loop import CLOSING, EngineLoop
from kestrel.serve.protocol import Body, ChatCompletionRequest, CompletionRequest, GenerationRequest
from kestrel.serve.records import VISIT
from kestrel.serve.replies import ChatReply, Decoder, TextReply
from kestrel.serve.workers import CALLER, LIGHT_BYTES, LIGHT_SCORES, LongResponse, Workers

Kind = TypeVar("Kind", bound=Body)


@dataclass
class Api:
    """The routes of one server."""

    chat_reply: ClassVar[type[ChatReply]] = ChatReply

    loop: EngineLoop
    name: str  # of the model, as clients must give it
    keys: Keys
    max_body_bytes: int
    started: int = field(default_factory=lambda: int(time.time()))
    watchers: set[asyncio.Task[None]] = field(default_factory=set)  # asyncio holds tasks weakly
    client_timeout: float = 60
    ignore_fields: Collection[str] = ()
    logged: set[str] = field(default_factory=set)  # the ignored fields that have been met
    workers: Workers = field(default_factory=Workers)

    def app(self) -> FastAPI:
        """A FastAPI application with every route."""
        guarded = APIRouter(dependencies=[Depends(self.require_key)])
        guarded.post("/v1/chat/completions")(self.chat)
        guarded.post("/v1/completions")(self.complete)
        guarded.get("/v1/models")(self.models)
        guarded.get("/v1/models/{name:path}")(self.model)
        guarded.get("/metrics")(self.metrics)
        Extras(self).add_to(guarded)
        app = FastAPI(openapi_url=None)
        app.get("/health")(self.health)
        app.include_router(guarded)
        for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
            app.add_exception_handler(kind, self.refuse)
        return app

    async def chat(self, http: Request) -> Response:
        """The route /v1/chat/completions."""
        body = await self.read(http, ChatCompletionRequest)
        return await self.answer(http, self.as_tenant(http, body), self.chat_reply)

    async def complete(self, http: Request) -> Response:
        body = await self.read(http, CompletionRequest)
        return await self.answer(http, self.as_tenant(http, body), TextReply)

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
        return await self.workers.run(lambda: LongResponse(reply.whole(updates)), heavy)

    @property
    def decode(self) -> Decoder:
        return self.loop.admission.decode

    def as_tenant(self, http: Request, body: GenerationRequest) -> GenerationRequest:
        body.cache_salt = self.keys.salt(http.headers, body.cache_salt)
        return body

    def watch(self, http: Request, job: Job) -> None:
        """Cancel the job if its client hangs up."""
        self.watchers.add(watcher := asyncio.create_task(cancel_on_hanging_up(http, job)))
        watcher.add_done_callback(self.watchers.discard)

    async def new_job(self, body: GenerationRequest) -> Job:
        """Turn a request's prompts into tokens, and make a job of them."""
        self.loop.require_room(body.replies)  # before the cost of tokenising
        heavy = body.has_grammar or body.size > LIGHT_BYTES
        job = await self.workers.run(partial(self.loop.admission.job, body), heavy)
        if visit := VISIT.get():
            visit.requests, visit.choices = job.requests, body.n or 1
        return job

    async def read(self, http: Request, kind: type[Kind]) -> Kind:
        """The request's body, checked."""
        try:
            async with asyncio.timeout(self.client_timeout):
                body = await self.body(http)
        except TimeoutError:
            raise ApiError(408, f"The body took over {self.client_timeout:g} s to come.") from None
        CALLER.set(http)
        read = partial(kind.read, body, self.ignore_fields)
        fields = read() if len(body) <= LIGHT_BYTES else await self.workers.run(read, heavy=True)
        log_once(fields.ignored, self.logged)
        return fields

    async def body(self, http: Request) -> bytes:
        """The bytes of a JSON body. Another type, or too many bytes, is refused."""
        too_large = ApiError(413, f"The body is over the limit of {self.max_body_bytes:,} bytes.")
        if int(http.headers.get("content-length", 0)) > self.max_body_bytes:
            raise too_large
        # A web page may post other types to any address, this machine's included, without asking.
        if not http.headers.get("content-type", "").lower().startswith("application/json"):
            raise ApiError(400, "Send JSON, with the header Content-Type: application/json.")
        body = bytearray()
        async for piece in http.stream():  # a chunked body states no length
            body += piece
            if len(body) > self.max_body_bytes:
                raise too_large
        return bytes(body)

    async def require_key(self, http: Request) -> None:
        self.keys.require(http.headers)

    def require_model(self, name: str | None) -> None:
        """Refuse, with a 404, a request that names another model."""
        if name is not None and name != self.name:
            message = f"This server's model is {self.name!r}, not {name[:200]!r}."
            raise ApiError(404, message, param="model", code="model_not_found")

    def card(self) -> dict[str, object]:
        card = {"id": self.name, "object": "model", "created": self.started, "owned_by": "kestrel"}
        return card | {"max_model_len": self.loop.engine.max_len}

    async def refuse(self, http: Request, error: Exception) -> Response:
        headers: dict[str, str] = {}
        if isinstance(error, ClientDisconnect):  # nobody will read this
            return Response(status_code=400)
        if isinstance(error, HTTPException):
            headers |= error.headers or {}
            error = ApiError(error.status_code, f"{error.detail}. The API is under /v1.")
        if not isinstance(error, ApiError):
            error = ApiError(500, f"The server failed with {type(error).__name__}.")
        if not getattr(http.state, "hung_up", False):
            self.loop.metrics.errors.labels(error.status).inc()
        return JSONResponse(error.body(), error.status, headers | error.headers())


async def cancel_on_hanging_up(http: Request, job: Job) -> None:
    """A disconnect comes when the client leaves or the reply is complete, so it always comes."""
    try:
        while (await http.receive())["type"] != "http.disconnect":
            pass
    finally:
        job.cancelled = http.state.hung_up = True
