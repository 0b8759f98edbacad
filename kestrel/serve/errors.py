"""What a client is told when its request cannot be served (day 30)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


class ApiError(Exception):
    """`param` names the field at fault, and `code` the kind of fault, for programs to read."""

    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    @contextmanager
    def blaming(cls, param: str) -> Iterator[None]:
        """Turn a ValueError into a 400 that names this field."""
        try:
            yield
        except ValueError as error:
            raise cls(400, str(error), param=param) from None

    @classmethod
    @contextmanager
    def renaming(cls, names: Mapping[str, str]) -> Iterator[None]:
        """Make an error that blames one of these fields blame it by its other name."""
        try:
            yield
        except ApiError as error:
            if (old := error.param or "") not in names:
                raise
            message = str(error).removeprefix(f"{old}: ")
            raise cls(error.status, message, param=names[old], code=error.code) from None

    def body(self) -> dict[str, Any]:
        """In OpenAI's shape."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = "rate_limit_error" if self.status == 429 else kind
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def anthropic_body(self, request_id: str) -> dict[str, Any]:
        """This shape has no `param` and no `code`, so the message must say both."""
        message = str(self)
        if self.code == "context_length_exceeded":
            message = f"prompt is too long: {message}"  # clients look for these words
        elif self.param and self.param not in message:
            message = f"{self.param}: {message}"
        kind = ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
        error: dict[str, Any] = {"type": kind, "message": message}
        if self.param == "thread":  # on this, Anthropic's tool runner sends whole histories instead
            error["details"] = {"error_code": "thread_unsupported_request"}
        return {"type": "error", "error": error, "request_id": request_id}

    def headers(self) -> dict[str, str]:
        by_status = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
        by_status[408] = {"Connection": "close"}
        return by_status.get(self.status, {})
