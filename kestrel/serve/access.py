"""Who may reach the server: by which names, from which web pages, and with which keys (day 30).

A web page can make its own name point at this machine, and the browser then lets it read the
replies. That is DNS rebinding. The page's name is still in the `Host` header, and gives it away.
"""

import ipaddress
import secrets
import socket
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware

from kestrel.cache.tenants import key_salt
from kestrel.serve.errors import ApiError
from kestrel.serve.records import Asgi
from kestrel.serve.refusals import refusal

ANY = "*"
USUAL_PORTS = {"http": 80, "https": 443}


class Keys:
    """Each key is a tenant. One that the server made only guards it, so its cache outlives it."""

    def __init__(self, given: str | Collection[str] | None) -> None:
        self.tenants = [given] if isinstance(given, str) else list(given or ())
        for key in self.tenants:
            if not (isinstance(key, str) and key and all("!" <= c <= "~" for c in key)):
                raise ValueError("An API key is one or more ASCII characters, with no spaces.")
        self._known = list(self.tenants)

    def make(self) -> str:
        self._known.append(key := secrets.token_hex(24))
        return key

    def require(self, headers: Headers) -> str:
        """The key that a request has sent. It is empty if the server has none."""
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        sent = bearer.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")
        matches = [
            known
            for key in sent
            for known in self._known
            if secrets.compare_digest(key.encode(), known.encode())
        ]
        if self._known and not matches:
            where = "in the header Authorization: Bearer KEY, or X-Api-Key: KEY"
            raise ApiError(401, f"Send this server's API key, {where}.", code="invalid_api_key")
        return matches[0] if matches else ""

    def salt(self, headers: Headers, cache_salt: str | None) -> str | None:
        """What a request runs under. None is for a client with no tenant of its own."""
        return key_salt(self.require(headers), cache_salt) if self.tenants else cache_salt


class Names:
    """The host names and the origins that a server answers."""

    def __init__(self, host: str, hosts: Collection[str], origins: Collection[str]) -> None:
        for setting, given in {"allow_hosts": hosts, "allow_origins": origins}.items():
            if isinstance(given, str):
                raise ValueError(f"{setting} is a list, such as [{given!r}].")
        for name in hosts:
            if not _host_name(name):
                raise ValueError(f"An allowed host is a name such as llm.example; not {name!r}.")
        for origin in origins:
            if not _origin(origin):
                example = "such as http://localhost:3000, with no path"
                raise ValueError(f"An allowed origin is an address {example}; not {origin!r}.")
        self.hosts = {"localhost", _host_name(host), *map(_host_name, hosts)}
        self.origins = sorted(set(map(_origin, origins)))

    def guard(self, app: Asgi, is_public: bool) -> Asgi:
        """Wrap an ASGI application. `is_public` is whether other machines can reach it."""
        machine = socket.gethostname().lower()
        own = {machine, f"{machine.partition('.')[0]}.local"} if is_public else set()
        every = {"allow_methods": [ANY], "allow_headers": [ANY]}
        shown = ["X-Request-Id", "Request-Id", "Retry-After"]
        shared = CORSMiddleware(app, self.origins, expose_headers=shown, **every)  # type: ignore[arg-type]

        async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
            try:
                self._require_known(Headers(scope=scope), (self.hosts | own) - {""}, is_public)
            except ApiError as error:
                await refusal(scope["path"], error)(scope, receive, send)
            else:
                await shared(scope, receive, send)

        return serve

    def _require_known(self, headers: Headers, hosts: set[str], is_public: bool) -> None:
        host = headers.get("host", "localhost")
        name = _host_name(host)
        try:  # nobody can rebind a number
            address = ipaddress.ip_address(name)
            own = is_public or address.is_loopback or address.is_unspecified
        except ValueError:
            own = name.endswith(".localhost")
        if not (own or hosts & {name, ANY}):
            message = f"{host[:200]!r} is not this server's name. To add it, use --allow-host."
            raise ApiError(403, message, code="host_not_allowed")
        if (page := headers.get("origin")) is None or ANY in self.origins:
            return
        if _origin(page) not in {*self.origins, _origin(f"http://{host}")} - {""}:
            message = f"The page {page[:200]!r} may not use this server. See --allow-origin."
            raise ApiError(403, message, code="origin_not_allowed")


def _host_name(host: str) -> str:
    """In lower case, and without a port. It is empty if this is no host."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and "@" not in host:
            return (parts.hostname or "").removesuffix(".")
    return ""


def _origin(url: str) -> str:
    """As a browser sends it. It is empty if this is no origin."""
    if url == ANY:
        return ANY
    with suppress(ValueError):
        parts = urlsplit(url.lower().removesuffix("/"))
        if parts.scheme and _host_name(parts.netloc) and not any(parts[2:]):
            return f"{parts.scheme}://{parts.netloc}".removesuffix(
                f":{USUAL_PORTS.get(parts.scheme)}"
            )
    return ""
