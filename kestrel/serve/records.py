"""Give each request an id, log a line for it, and on request keep its prompts (day 30)."""

import asyncio
import errno
import json
import logging
import os
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from kestrel.base.private import private
from kestrel.cache.fingerprint import fingerprints, root
from kestrel.engine.request import Request

log = logging.getLogger("kestrel.requests")
MESSAGES = "/v1/messages"  # Anthropic's routes begin so
PREFIXES = {  # of a reply's id
    "/v1/chat/completions": "chatcmpl-",
    "/v1/completions": "cmpl-",
    "/v1/responses": "resp_",
    MESSAGES: "msg_",
}
ROUTINE = "/health", "/metrics", "/render"  # machines ask for these all the time
LOG_FORMAT = 1
Asgi = Callable[..., Awaitable[None]]


@dataclass
class Visit:
    """What is known of one HTTP request."""

    id: str
    status: int = 0
    requests: list[Request] = field(default_factory=list)  # the engine's: `choices` a prompt
    choices: int = 1

    def summary(self) -> str:
        """Counts alone: no text of a prompt or a reply, and no salt."""
        if not (prompts := self.requests[:: self.choices]):
            return ""
        counts = {"prompt": sum(each.prompt_tokens for each in prompts)}
        for tier in ("memory", "disk", "shared"):
            counts[tier] = sum(getattr(each.reuse, tier) for each in prompts)
        counts["reply"] = sum(len(each.tokens) - each.prompt_tokens for each in self.requests)
        started = [each for each in prompts if each.first_token_seconds >= 0]
        words = {
            "match": {each.reuse.reason for each in started},
            "finish": {each.finish_reason or "abort" for each in self.requests},
        }
        said = counts | {name: ",".join(sorted(found)) or "-" for name, found in words.items()}
        first = f" first_token={started[0].first_token_seconds:.3f}s" if started else ""
        return "".join(f" {name}={value}" for name, value in said.items()) + first


VISIT: ContextVar[Visit | None] = ContextVar("visit", default=None)


def reply_id(prefix: str) -> str:
    """The id of the request being served, or a new one."""
    return visit.id if (visit := VISIT.get()) else f"{prefix}-{secrets.token_hex(12)}"


class PromptLog:
    """A line for each prompt, which `kestrel prompts` and `kestrel replay` both read."""

    def __init__(self, path: str | os.PathLike[str], block_size: int) -> None:
        self.path, self.block_size, self._warned = os.path.expanduser(path), block_size, False
        self._lock = threading.Lock()
        try:
            self._append("")
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from error

    def add(self, visit: Visit) -> None:
        lines = (self._line(visit, each) for each in visit.requests[:: visit.choices])
        try:
            self._append("".join(f"{json.dumps(line, separators=(',', ':'))}\n" for line in lines))
        except OSError as error:
            if not self._warned:
                log.warning("Cannot write %s: %s. Serving goes on.", self.path, error.strerror)
            self._warned = True

    def _line(self, visit: Visit, request: Request) -> dict[str, Any]:
        tokens, salt = request.tokens[: request.prompt_tokens], root(request.cache_salt)
        return {
            "format": LOG_FORMAT,
            "id": visit.id,
            "timestamp": round(1000 * (time.time() - time.perf_counter() + request.arrived)),
            "input_length": len(tokens),
            "output_length": len(request.tokens) - len(tokens),
            "cached_tokens": request.cached_tokens,
            "cache_salt": request.cache_salt and salt[:8].hex(),
            "hash_ids": [each[:8].hex() for each in fingerprints(tokens, self.block_size, salt)],
            "prompt_token_ids": tokens,
        }

    def _append(self, text: str) -> None:
        """Opened each time, so that the file may be moved away while the server runs."""
        with self._lock, open(self.path, "ab", 0, opener=private) as file:
            if (written := file.write(content := text.encode())) < len(content):
                file.truncate(file.tell() - written)  # half a line would spoil the next one too
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def recorded(app: Asgi, prompts: PromptLog | None) -> Asgi:
    """Wrap an ASGI application."""

    async def serve(scope: dict[str, Any], receive: Any, send: Asgi) -> None:
        path, start = scope["path"], time.perf_counter()
        VISIT.set(visit := Visit(PREFIXES.get(path, "req-") + secrets.token_hex(12)))
        names = (b"x-request-id", b"request-id") if MESSAGES in path else (b"x-request-id",)

        async def send_with_id(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
                message["headers"] = [*message["headers"], *((n, visit.id.encode()) for n in names)]
            await send(message)

        try:
            await app(scope, receive, send_with_id)
        finally:
            level = (
                logging.DEBUG if visit.status == 200 and path.endswith(ROUTINE) else logging.INFO
            )
            if log.isEnabledFor(level):
                what = visit.id, scope["method"], ascii(path[:80])[1:-1], visit.status
                seconds = time.perf_counter() - start
                log.log(level, "%s %s %s %d %.3fs%s", *what, seconds, visit.summary())
            if prompts and visit.requests:
                await asyncio.to_thread(prompts.add, visit)

    return serve
