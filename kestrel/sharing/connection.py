"""Talk to a Valkey or Redis server that may fail, and never wait long for it (appendix 34)."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import valkey

log = logging.getLogger("kestrel")
DEADLINE = 1.0  # seconds for one round trip
REST = 5.0  # seconds for which a server that has failed is left alone
QUIET = 600.0  # seconds before the same kind of trouble is reported again
NOT_SECRET = "db", "ssl_ca_certs", "ssl_ca_path", "ssl_cert_reqs", "ssl_certfile", "ssl_keyfile"
REFUSALS: dict[type, str] = {
    valkey.OutOfMemoryError: "is out of memory (raise its maxmemory, or set its maxmemory-policy "
    "to volatile-lru)",
    valkey.ReadOnlyError: "is read-only",
}
T = TypeVar("T")


class Connection:
    """Making one checks the address, and sends nothing. No message holds the password."""

    def __init__(self, url: str) -> None:
        options: dict[str, Any] = {"socket_timeout": DEADLINE, "socket_connect_timeout": DEADLINE}
        try:
            parts = urlsplit(url)
            options |= {"ssl_check_hostname": True} if parts.scheme in ("rediss", "valkeys") else {}
            self.client: Any = valkey.Valkey.from_url(url, socket_read_size=1 << 20, **options)
            link = self.client.connection_pool.connection_class(
                **self.client.get_connection_kwargs()
            )
            if ("@" in url and "@" not in parts.netloc) or not (parts.hostname or parts.path):
                raise ValueError("a character of the password has ended the address")
        except (ValueError, TypeError, AttributeError, valkey.ValkeyError):
            raise ValueError(
                "cache_url looks like redis://host:port, or rediss://user:password@host:port for "
                "TLS. In a password, write characters such as / and # as %2F and %23."
            ) from None
        self.address = getattr(link, "path", None) or f"{link.host}:{link.port}"
        self.database = f"{self.address}/{link.db}"
        query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] in NOT_SECRET])
        place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.public_url = f"{place}?{query}" if query else place
        self.errors, self._password = 0, link.password
        self._rest_until = -math.inf
        self._reported: dict[str, float] = {}

    def ask(self, command: Callable[[], T]) -> T | None:
        """None if it failed. A server that refuses a command, as a full one does, gets no rest."""
        if time.monotonic() < self._rest_until:
            return None
        try:
            return command()
        except valkey.ResponseError as error:
            self.refused(error)
        except Exception as error:  # what is listening may not be such a server at all
            self._rest_until = time.monotonic() + REST
            self.failed("is out of reach", error)
        return None

    def ask_all(self, trip: Any) -> list[Any]:
        """A pipeline's answers. Its own error would quote a whole block, and then the cause."""
        answers = self.ask(lambda: trip.execute(raise_on_error=False)) or []
        if errors := [each for each in answers if isinstance(each, Exception)]:
            self.refused(errors[0])
        return answers

    def ask_in_time(self, command: Callable[[], T]) -> T | None:
        """A socket's timeout starts again at every byte, and does not cover looking up a name."""
        answer: Future[T] = Future()

        def run() -> None:
            try:
                answer.set_result(command())
            except Exception as error:
                answer.set_exception(error)

        def wait() -> T:
            threading.Thread(target=run, name="kestrel-shared", daemon=True).start()
            return answer.result(DEADLINE)

        return self.ask(wait)

    def refused(self, error: Exception) -> None:
        self.failed(REFUSALS.get(type(error), "refused a command"), error)

    def failed(self, trouble: str, error: Exception) -> None:
        self.errors += 1
        if time.monotonic() > self._reported.get(trouble, -math.inf) + QUIET:
            self._reported[trouble] = time.monotonic()
            said = self.describe(trouble, error)
            log.warning("%s Answers are unaffected, but less is reused.", said)

    def describe(self, trouble: str, error: Exception) -> str:
        """A server may quote the command that it refuses, and that may be the one to log in."""
        said = str(error) or f"no answer within {DEADLINE:g} s"
        said = said.replace(self._password, "***") if self._password else said
        return f"The shared cache at {self.address} {trouble}: {said[:200]!r}."
