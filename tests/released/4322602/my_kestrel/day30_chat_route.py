from fastapi import Request
from kestrel.serve.protocol import GenerationRequest
from kestrel.serve.replies import TextReply
from fastapi import Response
from fastapi.responses import JSONResponse
from fastapi.responses import StreamingResponse


async def answer(
    self, http: Request, body: GenerationRequest, shape: type[TextReply]
) -> Response:
    """Run a request, and reply in one piece or as a stream, as it asked."""
    self.require_model(body.model)
    reply, job = shape(body, self.name, self.decode), await self.new_job(body)
    self.loop.submit(job)
    self.watch(http, job)
    updates = job.updates()
    if not body.stream:
        return JSONResponse(reply.whole([update async for update in updates]))
    first = await anext(updates)  # until there is a token, a failure can still be a 500
    headers = {"Cache-Control": "no-cache"}
    return StreamingResponse(reply.events(first, updates), 200, headers, "text/event-stream")


chat_route = answer
