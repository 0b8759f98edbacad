"""Start and stop a server: one thread for HTTP, and one for the engine (day 30)."""

import ipaddress
import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Self

import uvicorn

from kestrel.base.sizes import to_bytes
from kestrel.engine.params import require_int, require_number
from kestrel.llm import LLM
from kestrel.serve.access import Keys, Names
from kestrel.serve.app import Api
from kestrel.serve.connections import watched_protocol
from kestrel.serve.loop import EngineLoop
from kestrel.serve.reading import RequestReader
from kestrel.serve.records import PromptLog, recorded

STOP_SIGNALS = "SIGTERM", "SIGINT", "SIGBREAK"  # the last is Ctrl-Break, which only Windows has
LAST_WORDS = 1  # seconds after the grace, in which a client can read why its reply ended
SEND_BUFFER = 1 << 16  # bytes. Left to itself, Linux takes megabytes for a client that never reads.
MADE_KEY = (
    "Other machines can reach this address, so clients must send a key. To choose one that lasts, "
    "use --api-key.\nAPI key: {}"
)


class Server:
    """Serve an `LLM`: with `run()` until a signal, or in the background of a `with` block.

    It listens from the moment that it is made. Port 0 takes any free one; `url` says which.
    """

    def __init__(
        self,
        llm: LLM,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        served_model_name: str | None = None,
        api_key: str | Collection[str] | None = None,
        max_queue: int = 256,
        max_body_bytes: int | str = 2 << 20,
        grace_seconds: float = 5,
        client_timeout: float = 60,
        ignore_fields: Collection[str] = (),
        api: type[Api] = Api,
        request_log: str | os.PathLike[str] | None = None,
        allow_hosts: Collection[str] = (),
        allow_origins: Collection[str] = (),
    ) -> None:
        max_body_bytes = to_bytes("max_body_bytes", max_body_bytes)
        require_int("max_queue", max_queue)
        require_int("max_body_bytes", max_body_bytes)
        if not isinstance(grace_seconds, int | float) or not 0 <= grace_seconds < math.inf:
            raise ValueError(f"grace_seconds must be 0 or more, not {grace_seconds!r}.")
        require_number("client_timeout", client_timeout, 0.1, 86_400)
        if isinstance(ignore_fields, str):
            raise ValueError(f"ignore_fields is a list of names, such as [{ignore_fields!r}].")
        keys, names = Keys(api_key), Names(host, allow_hosts, allow_origins)
        if llm.engine.intake.tokenizer is None:
            raise ValueError("A server answers in text, and this model has no tokenizer.json.")
        self.llm, self.name, self.grace_seconds = llm, served_model_name or llm.name, grace_seconds
        block_size = llm.engine.scheduler.pool.block_size
        prompts = None if request_log is None else PromptLog(request_log, block_size)
        self.loop = EngineLoop(llm, max_queue)
        self._socket = listen(host, port)
        self.host, self.port = self._socket.getsockname()[:2]
        self.url = f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"
        self._closing_time = math.inf
        is_public = not ipaddress.ip_address(self.host).is_loopback
        self.made_key = keys.make() if is_public and not keys.tenants else None
        if self.made_key:
            print(MADE_KEY.format(self.made_key), file=sys.stderr, flush=True)
        limits = max_body_bytes, client_timeout, frozenset(ignore_fields)
        routes = api(self.loop, RequestReader(self.name, keys, *limits))
        config = uvicorn.Config(
            recorded(names.guard(routes.app(), is_public), prompts),
            http=watched_protocol(client_timeout, lambda: self._closing_time),
            log_config=None,  # uvicorn's own would replace the whole program's
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so they close it
            timeout_graceful_shutdown=math.ceil(grace_seconds) + LAST_WORDS + 2,
        )
        self._http = uvicorn.Server(config)
        self._background = threading.Thread(target=self._serve, name="kestrel-engine", daemon=True)

    def run(self) -> None:
        """Serve from the main thread until SIGTERM or Ctrl-C. A second one cuts the grace short."""
        numbers = [each for each in signal.Signals if each.name in STOP_SIGNALS]
        before = {number: signal.signal(number, lambda *_: self.stop()) for number in numbers}
        try:
            self._serve()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stop(self) -> None:
        """Take no new requests, and give those under way `grace_seconds` to finish."""
        grace = self.grace_seconds if self.loop.deadline == math.inf else 0
        self.loop.deadline = min(self.loop.deadline, time.monotonic() + grace)
        self._closing_time = min(self._closing_time, time.monotonic() + grace + LAST_WORDS)
        self._http.should_exit = True

    def start(self) -> Self:
        """Serve in the background, until `close`."""
        self._background.start()
        return self

    def close(self) -> None:
        """Stop, and wait until the disk tier has been flushed. The `LLM` stays open."""
        self.stop()
        if self._background.is_alive():
            self._background.join()
        self._socket.close()
        self.loop.close()

    __enter__ = start

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve(self) -> None:
        http = threading.Thread(target=self._speak_http, name="kestrel-http", daemon=True)
        http.start()
        try:
            self.loop.run()
        finally:
            self._http.should_exit = True
            with suppress(ValueError):  # an LLM that has been closed has flushed already
                self.llm.flush()
            http.join()
            self.loop.close()

    def _speak_http(self) -> None:
        try:
            self._http.run([self._socket])
        finally:
            self.loop.deadline = -math.inf
            self._socket.close()


def listen(host: str, port: int) -> socket.socket:
    require_int("port", port, least=0)
    if not host:
        raise ValueError("host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port > 65535:
        raise ValueError(f"port must be at most 65535, not {port}.")
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ValueError(f"Cannot listen on {host}, port {port}: {error}. Try another.") from error
    # Connections inherit this. Without it, a token can wait 40 ms to share a packet with the next.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
    return listener
