"""The reply of /v1/messages: a list of content blocks, or the events that build it (day 30)."""

from contextlib import suppress

from pydantic_core import from_json

from kestrel.serve.errors import ApiError
from kestrel.serve.job import Update
from kestrel.serve.replies import Json
from kestrel.serve.translations.reply import Block, BlockReply, Events

SIGNATURE = "unsigned"  # nothing checks it, but some clients send back only thinking that has one
DELTAS = {  # an event's type, and the field that holds its text
    "thinking": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class MessagesReply(BlockReply):
    prefix = "msg"

    def snapshot(self, update: Update) -> Json:
        return {
            "id": self.head["id"],
            "type": "message",
            "role": "assistant",
            "model": self.head["model"],
            "content": list(map(_content, self.blocks)),
            **self._stop(update),
            "usage": self._usage(update),
        }

    def opening(self, update: Update) -> Events:
        yield {"type": "message_start", "message": self.snapshot(update)}

    def block_start(self, block: Block) -> Events:
        yield {
            "type": "content_block_start",
            "index": block.index,
            "content_block": _content(block),
        }

    def block_delta(self, block: Block, text: str) -> Json:
        kind, field = DELTAS[block.kind]
        return _delta(block, {"type": kind, field: text})

    def block_end(self, block: Block) -> Events:
        if block.kind == "thinking":
            yield _delta(block, {"type": "signature_delta", "signature": SIGNATURE})
        yield {"type": "content_block_stop", "index": block.index}

    def ending(self, update: Update) -> Events:
        yield {"type": "message_delta", "delta": self._stop(update), "usage": self._usage(update)}
        yield {"type": "message_stop"}

    def failure(self, error: ApiError, update: Update) -> Events:
        yield error.anthropic_body(str(self.head["id"]))

    def _stop(self, update: Update) -> Json:
        sequence = None
        if not update.result:
            reason = None
        elif update.result.finish_reason == "length":
            is_full = update.counts.generated < (self.body.max_tokens or 0)
            reason = "model_context_window_exceeded" if is_full else "max_tokens"
        elif update.calls:
            reason = "tool_use"
        else:
            sequence = min(
                filter(update.cut.startswith, self.body.stop or ()), key=len, default=None
            )
            reason = "stop_sequence" if sequence else "end_turn"
        return {"stop_reason": reason, "stop_sequence": sequence}

    def _usage(self, update: Update) -> Json:
        """Here the prompt is the sum of the three kinds of input."""
        counts = update.counts
        return {
            "input_tokens": counts.prompt - counts.cached,
            "cache_read_input_tokens": counts.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": counts.generated,
            "output_tokens_details": {"thinking_tokens": counts.thinking},
        } | self.reuse(update)


def _delta(block: Block, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": delta}


def _content(block: Block) -> Json:
    if call := block.call:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(block.text)}
    if block.kind == "thinking":
        signature = "" if block.status == "in_progress" else SIGNATURE
        return {"type": "thinking", "thinking": block.text, "signature": signature}
    return {"type": "text", "text": block.text}


def _input(arguments: str) -> object:
    """Of a call that was cut off, the arguments that are whole."""
    with suppress(ValueError):
        return from_json(arguments, allow_partial=True)
    return {}
