from __future__ import annotations
from kestrel.serve.job import Update
from collections.abc import AsyncIterator
from typing import Any
import json
from kestrel.serve.errors import ApiError


Json = dict[str, Any]


def event(data: Json) -> str:
    """A server-sent event. JSON escapes line breaks, so no text can end the event early."""
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n"


async def events(self, update: Update, rest: AsyncIterator[Update]) -> AsyncIterator[str]:
    """The reply as server-sent events: the first update's, and then the rest."""
    head, results = self.head | ({"usage": None} if self.wants_usage else {}), {}
    try:
        while True:
            yield event(head | {"choices": [self.choice(update)]})
            if update.result:
                results[update.index] = update.result
            update = await anext(rest)
    except ApiError as error:  # too late for a status: the 200 has gone
        yield event(error.body())
    except StopAsyncIteration:
        if self.wants_usage:
            yield event(head | {"choices": [], "usage": self.usage(results)})
        yield "data: [DONE]\n\n"


stream_events = events
