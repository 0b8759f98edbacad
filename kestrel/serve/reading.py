"""The checks that a request passes on its way in, whichever route it is for (day 30)."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from fastapi import Request

from kestrel.serve.access import Keys
from kestrel.serve.errors import ApiError
from kestrel.serve.fields import log_once
from kestrel.serve.protocol import Body
from kestrel.serve.workers import CALLER, LIGHT_BYTES, Workers

Kind = TypeVar("Kind", bound=Body)


@dataclass
class RequestReader:
    name: str  # of the model, as clients must give it
    keys: Keys
    max_body_bytes: int
    client_timeout: float
    ignore_fields: Collection[str]
    workers: Workers = field(default_factory=Workers)
    logged: set[str] = field(default_factory=set)  # the ignored fields that have been met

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
