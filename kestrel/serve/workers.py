"""Keep work that grows with a request or a reply off the HTTP thread (day 30)."""

import asyncio
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")
LIGHT_BYTES = 16_384  # a longer body is heavy work, and so is a schema
LIGHT_SCORES = 256  # tokens with log-probabilities, in a reply that is not heavy work
HEAVY_AT_ONCE = 2  # fewer than asyncio has threads, so light work never waits behind it
ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
CALLER: ContextVar[Request] = ContextVar("caller")  # set once its body has been read


class Workers:
    def __init__(self) -> None:
        self._heavy = asyncio.Semaphore(HEAVY_AT_ONCE)

    async def run(self, work: Callable[[], T], heavy: bool) -> T:
        """Heavy work waits its turn, and is dropped if its client has left by then."""
        if not heavy:
            return await asyncio.to_thread(work)
        async with self._heavy:
            if await CALLER.get().is_disconnected():
                raise ClientDisconnect
            return await asyncio.to_thread(work)


class LongResponse(JSONResponse):
    """`json.dumps` would hold the interpreter until it had written it all."""

    def render(self, content: Any) -> bytes:
        return "".join(ENCODER.iterencode(content)).encode()
