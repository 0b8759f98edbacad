from __future__ import annotations
from kestrel.engine.request import Request


def take_token(self, request: Request, token: int) -> str | None:
    """Add a token to a request. If that ends the reply, return why: "stop" or "length"."""
    request.tokens.append(token)
    self.scheduler.cache.prepare(request)
    generated = len(request.tokens) - request.prompt_tokens
    reason = None
    if token in self.eos_ids and not request.params.ignore_eos:
        reason = "stop"
    elif generated == request.params.max_tokens or len(request.tokens) == self.max_len:
        reason = "length"
    if request.reply and request.reply.add(token, last=reason is not None):
        reason = "stop"
    return reason
