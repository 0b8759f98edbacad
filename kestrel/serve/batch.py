"""Answer the rows of a batch file as the server would, with no HTTP in between (day 30)."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kestrel.cache.fingerprint import root
from kestrel.model.checkpoint import Checkpoint
from kestrel.schemas.limits import SchemaError
from kestrel.serve.admission import Admission
from kestrel.serve.batch_files import CHAT, TEXT, Row
from kestrel.serve.errors import ApiError
from kestrel.serve.job import Job
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest
from kestrel.serve.records import reply_id
from kestrel.serve.replies import ChatReply, Json, TextReply

if TYPE_CHECKING:
    from kestrel.llm import LLM

log = logging.getLogger("kestrel")
MOST_REPLIES = 1024  # of one row: its prompts, times `n`
ROUTES: dict[str, Any] = {
    CHAT: (ChatCompletionRequest, ChatReply),
    TEXT: (CompletionRequest, TextReply),
}


def weights_fingerprint(checkpoint: Checkpoint, quantization: str | None) -> str:
    """The `system_fingerprint` of a batch's replies."""
    return f"kestrel-1-{root(checkpoint.digest(), quantization)[:8].hex()}"


@dataclass
class Batch:
    """Only a few steps' worth of rows are in the engine at once, however long the file is."""

    llm: "LLM"
    name: str  # of the model, in rows and replies
    fingerprint: str
    most_idle: int | None = None  # cached blocks. Without a limit they fill the whole pool
    ignore_fields: Collection[str] = ()

    def __post_init__(self) -> None:
        self._admission = Admission(self.llm)

    def results(self, rows: Iterable[Row], done: Collection[str]) -> Iterator[Json]:
        """In the order in which they finish."""
        scheduler, seen = self.llm.engine.scheduler, set[str | None]()
        running: list[tuple[Row, Job, TextReply]] = []
        for row in rows:
            repeated = (custom_id := row.custom_id) in seen and custom_id is not None
            seen.add(custom_id)
            if row.id in done:
                continue
            try:
                url, body = row.request()
            except ValueError as error:
                yield _unread(row, "invalid_request", str(error))
                continue
            if repeated:
                yield _unread(row, "duplicate_custom_id", "an earlier row has the same custom_id.")
                continue
            try:
                running.append((row, *self._start(url, body)))
            except Exception as error:
                yield _failure(row, error)
            while len(scheduler.waiting) >= scheduler.max_seqs:
                yield from self._step(running)
        while running:
            yield from self._step(running)

    def _start(self, url: str, fields: Json) -> tuple[Job, TextReply]:
        kind, shape = ROUTES[url]
        body = kind.read(json.dumps(fields).encode(), self.ignore_fields)
        if body.model not in (None, self.name, self.llm.name):
            message = (
                f"This job's model is {self.name!r}, not {body.model[:200]!r}. "
                "To run the row on it all the same, give that name as --served-model-name."
            )
            raise ApiError(404, message, param="model", code="model_not_found")
        if body.stream:
            raise ApiError(400, "A batch cannot stream. Leave stream out.", param="stream")
        if body.replies > MOST_REPLIES:
            message = f"That asks for {body.replies:,} replies. A row's limit is {MOST_REPLIES:,}."
            raise ApiError(400, message)
        job = self._admission.job(body)
        try:
            for request in job.requests:
                self.llm.engine.submit(request)
        except Exception:
            self.llm.engine.abort(*job.requests)
            raise
        return job, shape(body, self.name, self._admission.decode)

    def _step(self, running: list[tuple[Row, Job, TextReply]]) -> Iterator[Json]:
        engine, cache = self.llm.engine, self.llm.engine.scheduler.cache
        engine.step()
        kept = getattr(cache, "main_pool", cache)
        while self.most_idle is not None and kept.idle > self.most_idle:
            kept.evict()
        for row, job, reply in running.copy():
            if not all(request.finish_reason for request in job.requests):
                continue
            running.remove((row, job, reply))
            if error := next((r.error for r in job.requests if r.error), None):
                yield _failure(row, error)
            else:
                body = reply.whole(list(job.news())) | {"system_fingerprint": self.fingerprint}
                yield _answered(row, 200, body)


def _failure(row: Row, error: Exception) -> Json:
    if isinstance(error, SchemaError):
        error = ApiError(400, str(error))
    if not isinstance(error, ApiError):
        log.error("%s failed. The others go on.", row.place, exc_info=error)
        error = ApiError(500, f"The request failed with {type(error).__name__}: {error}")
    placed = ApiError(error.status, f"{row.place}: {error}", param=error.param, code=error.code)
    return _answered(row, error.status, placed.body())


def _answered(row: Row, status: int, body: Json) -> Json:
    """As in OpenAI's files, whatever a server would have answered is a `response`."""
    request_id = body.get("id") or reply_id("req")
    response = {"status_code": status, "request_id": request_id, "body": body}
    return {"id": row.id, "custom_id": row.custom_id, "response": response, "error": None}


def _unread(row: Row, code: str, message: str) -> Json:
    """And `error` is for a row that could not have been sent to one."""
    error = {"code": code, "message": f"{row.place}: {message}"}
    return {"id": row.id, "custom_id": row.custom_id, "response": None, "error": error}
