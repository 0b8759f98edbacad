"""The reply of /v1/responses: a list of output items, or the events that build it (day 30)."""

from kestrel.serve.errors import ApiError
from kestrel.serve.job import Update
from kestrel.serve.replies import Json
from kestrel.serve.translations.reply import Block, BlockReply, Events

ID_PREFIXES = {"thinking": "rs", "text": "msg", "call": "fc"}
STREAMS = {"thinking": "reasoning_text", "text": "output_text", "call": "function_call_arguments"}


class ResponsesReply(BlockReply):
    prefix = "resp"
    _latest = -1  # event's number

    def snapshot(self, update: Update) -> Json:
        response = {
            "id": self.head["id"],
            "object": "response",
            "created_at": self.head["created"],
            "model": self.head["model"],
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [self._item(block) for block in self.blocks],
            "usage": None,
        } | self.body.repeated
        if not update.result:
            return response
        if update.result.finish_reason == "length":
            end = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        else:
            end = {"status": "completed"}
        return response | end | {"usage": self._usage(update)}

    def opening(self, update: Update) -> Events:
        for name in ("created", "in_progress"):
            yield self._event(name, response=self.snapshot(update))

    def block_start(self, block: Block) -> Events:
        item = self._item(block) if block.call else self._item(block) | {"content": []}
        yield self._event("output_item.added", output_index=block.index, item=item)
        if not block.call:
            yield self._event("content_part.added", **self._place(block), part=_part(block))

    def block_delta(self, block: Block, text: str) -> Json:
        return self._of_text(block, "delta", delta=text)

    def block_end(self, block: Block) -> Events:
        if block.call:
            yield self._of_text(block, "done", arguments=block.text)
        else:
            yield self._of_text(block, "done", text=block.text)
            yield self._event("content_part.done", **self._place(block), part=_part(block))
        yield self._event("output_item.done", output_index=block.index, item=self._item(block))

    def ending(self, update: Update) -> Events:
        response = self.snapshot(update)
        yield self._event(response["status"], response=response)

    def failure(self, error: ApiError, update: Update) -> Events:
        """The error comes twice: as the reference has it, and as makes `openai`'s client raise."""
        code = "invalid_prompt" if error.status == 400 else "server_error"
        told = {"code": code, "message": str(error)}
        yield self._event("error", **told, param=error.param, **error.body()) | {"type": "error"}
        failed = self.snapshot(update) | {"status": "failed", "error": told}
        yield self._event("failed", response=failed)

    def _event(self, name: str, **fields: object) -> Json:
        self._latest += 1
        return {"type": f"response.{name}", "sequence_number": self._latest, **fields}

    def _of_text(self, block: Block, stage: str, **fields: str) -> Json:
        scores: Json = {"logprobs": []} if block.kind == "text" else {}
        return self._event(f"{STREAMS[block.kind]}.{stage}", **self._place(block) | fields | scores)

    def _place(self, block: Block) -> Json:
        place = {"item_id": self._id(block), "output_index": block.index}
        return place if block.call else place | {"content_index": 0}

    def _id(self, block: Block) -> str:
        return f"{ID_PREFIXES[block.kind]}_{str(self.head['id'])[-24:]}{block.index:02}"

    def _item(self, block: Block) -> Json:
        item = {"id": self._id(block), "status": block.status}
        if call := block.call:
            called = {"call_id": call.id, "name": call.name, "arguments": block.text}
            return item | {"type": "function_call"} | called
        if block.kind == "thinking":
            return item | {"type": "reasoning", "summary": [], "content": [_part(block)]}
        return item | {"type": "message", "role": "assistant", "content": [_part(block)]}

    def _usage(self, update: Update) -> Json:
        counts = update.counts
        cached = {"cached_tokens": counts.cached, "cache_write_tokens": 0}
        return {
            "input_tokens": counts.prompt,
            "input_tokens_details": cached | self.reuse(update),
            "output_tokens": counts.generated,
            "output_tokens_details": {"reasoning_tokens": counts.thinking},
            "total_tokens": counts.prompt + counts.generated,
        }


def _part(block: Block) -> Json:
    part = {"type": STREAMS[block.kind], "text": block.text}
    return part | {"annotations": [], "logprobs": []} if block.kind == "text" else part
