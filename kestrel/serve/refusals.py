"""Answer with an error, in the protocol of the route that was asked for (day 30)."""

from collections.abc import Mapping

from starlette.responses import JSONResponse

from kestrel.serve.errors import ApiError
from kestrel.serve.records import MESSAGES, PREFIXES, reply_id

OVERLOADED = 529  # Anthropic's status, where others have 503
STATELESS = "It keeps no conversations or replies, so send the whole history each time."
BATCHES = "For a file of requests, use the command `kestrel batch`."
ONLY_TEXT = "It only generates text."
REMEDIES = {  # by how a path begins
    "/v1/embeddings": "It does not compute embeddings, so use another server for them.",
    "/v1/responses/input_tokens": "To count tokens, use /tokenize.",
    **dict.fromkeys(("/v1/responses/", "/v1/conversations", "/v1/threads"), STATELESS),
    **dict.fromkeys(("/v1/batches", "/v1/messages/batches", "/v1/files"), BATCHES),
    **dict.fromkeys(("/v1/audio", "/v1/images", "/v1/moderations", "/v1/rerank"), ONLY_TEXT),
}


def refusal(path: str, error: ApiError, headers: Mapping[str, str] | None = None) -> JSONResponse:
    headers = {**(headers or {}), **error.headers()}
    if MESSAGES not in path:
        return JSONResponse(error.body(), error.status, headers)
    status = OVERLOADED if error.status == 503 else error.status
    return JSONResponse(error.anthropic_body(reply_id("req")), status, headers)


def no_such_route(path: str) -> ApiError:
    remedy = next((said for start, said in REMEDIES.items() if path.startswith(start)), None)
    for route in PREFIXES:
        if path.endswith(route.removeprefix("/v1")):
            end = "without" if route == MESSAGES else "with"
            remedy = remedy or f"For {route}, give the client a base URL that ends {end} /v1."
    remedy = remedy or f"It generates text at {', '.join(PREFIXES)}."
    message = f"Kestrel does not implement the route {path[:200]!r}. {remedy}"
    return ApiError(404, message, code="unknown_route")
