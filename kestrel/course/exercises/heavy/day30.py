"""Serve it."""

import json
from collections.abc import AsyncIterator, Coroutine
from types import SimpleNamespace
from typing import Any

from fastapi.responses import JSONResponse, StreamingResponse

from kestrel.course.checking.exercise import Exercise, Wrong, brief
from kestrel.course.exercises.streaming import arriving, fields, finish, update
from kestrel.serve.app import Api
from kestrel.serve.errors import ApiError
from kestrel.serve.job import Update
from kestrel.serve.replies import ChatReply


class _Stage:
    """Stands for the `api`, its loop and the job, and notes what is asked of them."""

    name, decode = "m", str

    def __init__(self, news: list[Update | ApiError]) -> None:
        self.news, self.calls, self.taken = news, list[str](), list[object]()
        self.loop = SimpleNamespace(submit=lambda job: self.calls.append("loop.submit"))

    def require_model(self, name: str) -> None:
        if name != self.name:
            raise ApiError(404, "There is no such model.")

    async def new_job(self, body: Any) -> "_Stage":
        self.calls.append("new_job")
        return self

    def watch(self, http: object, job: object) -> None:
        self.calls.append("watch")

    def updates(self) -> AsyncIterator[Update]:
        if "updates" in self.calls:
            raise Wrong("It called `job.updates()` twice. Keep the first iterator.")
        if not {"loop.submit", "watch"} <= set(self.calls):
            missing = "loop.submit" if "loop.submit" not in self.calls else "watch"
            raise Wrong(f"It waited for the job's updates before it had called `api.{missing}`.")
        self.calls.append("updates")
        return arriving(self.news, self.taken)


def _respond(function: Any, stage: _Stage, body: Any) -> Any:
    if not isinstance(running := function(stage, None, body, ChatReply), Coroutine):
        raise Wrong("Write it with `async def`, and return a response.")
    return finish(running)


def _must_raise(function: Any, stage: _Stage, body: Any, complaint: str) -> None:
    try:
        _respond(function, stage, body)
    except ApiError:
        return
    raise Wrong(complaint)


async def _drain(response: StreamingResponse) -> list[Any]:
    return [event async for event in response.body_iterator]


def _check_route(function: Any) -> str:
    whole = _respond(function, stage := _Stage([update("Hi", True, True)]), fields(False))
    if not isinstance(whole, JSONResponse):
        raise Wrong(f"Without `stream` it gave {brief(whole)}, not a JSONResponse.")
    if [c["message"]["content"] for c in json.loads(bytes(whole.body))["choices"]] != ["Hi"]:
        raise Wrong("Without `stream`, the reply must be made of all the job's updates.")
    if sorted(stage.calls) != ["loop.submit", "new_job", "updates", "watch"]:
        raise Wrong(f"It called {stage.calls}. Each is needed once.")

    stage = _Stage([update("A", True), update("B"), update("C", last=True)])
    streamed = _respond(function, stage, fields(True))
    if not isinstance(streamed, StreamingResponse) or streamed.media_type != "text/event-stream":
        raise Wrong("With `stream`, return a StreamingResponse of type text/event-stream.")
    if len(stage.taken) != 1:
        raise Wrong(f"It took {len(stage.taken)} updates before it responded. Take exactly one.")
    if len(events := finish(_drain(streamed))) != 4:
        raise Wrong(f"Three updates made {len(events)} events, not three and [DONE].")

    for stream in (False, True):
        failing = _Stage([ApiError(500, "It failed.")])
        _must_raise(function, failing, fields(stream), "An early failure must be raised: a 500.")
    (other := fields(True)).model, stage = "another", _Stage([update("A", True, True)])
    _must_raise(function, stage, other, "It answered a request for another model.")
    if stage.calls:
        raise Wrong(f"It called `{stage.calls[0]}` for another model's request. Refuse first.")
    return "It answers whole and as a stream, refuses before it works, and watches for a hang-up."


EXERCISES = [
    Exercise(
        name="chat_route",
        solution=Api.answer,
        check=_check_route,
        fit=lambda function: {"api.answer": function},
        hints=(
            "Refuse what you can before any work is done. Then make the job, and hand it over.",
            "`[update async for update in updates]` waits for all of them. `await anext(updates)` "
            "waits for one, and leaves the rest in the iterator.",
        ),
    ),
]
