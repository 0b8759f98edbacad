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
from kestrel.serve.replies import ChatReply, TextReply


class _Stage:
    """Stands for the `api`, its loop and the job, and notes what is asked of them."""

    decode = str

    def __init__(self, news: list[Update | ApiError], name: str = "m") -> None:
        self.news, self.name = news, name
        self.calls, self.taken = list[str](), list[object]()
        self.http, self.job = object(), SimpleNamespace(updates=self._updates)
        self.loop = SimpleNamespace(submit=self._submit)

    def require_model(self, name: str) -> None:
        if name != self.name:
            raise ApiError(404, "There is no such model.")

    async def new_job(self, body: Any) -> SimpleNamespace:
        self.calls.append("new_job")
        return self.job

    async def whole(self, reply: TextReply, updates: list[Update]) -> JSONResponse:
        return JSONResponse(reply.whole(updates))

    def watch(self, http: object, job: object) -> None:
        if http is not self.http or job is not self.job:
            raise Wrong("`api.watch` takes `http`, and then the job.")
        self.calls.append("watch")

    def _submit(self, job: object) -> None:
        if job is not self.job:
            raise Wrong("`api.loop.submit` takes the job, which `await api.new_job(body)` gives.")
        self.calls.append("loop.submit")

    def _updates(self) -> AsyncIterator[Update]:
        if "updates" in self.calls:
            raise Wrong("It called `job.updates()` twice. Keep the first iterator.")
        if not {"loop.submit", "watch"} <= set(self.calls):
            missing = "loop.submit" if "loop.submit" not in self.calls else "watch"
            raise Wrong(f"It waited for the job's updates before it had called `api.{missing}`.")
        self.calls.append("updates")
        return arriving(self.news, self.taken)


def _respond(function: Any, stage: _Stage, body: Any, shape: type = ChatReply) -> Any:
    if not isinstance(running := function(stage, stage.http, body, shape), Coroutine):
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


def _check_whole(function: Any) -> None:
    whole = _respond(function, stage := _Stage([update("Hi", True, True)]), fields(False))
    if not isinstance(whole, JSONResponse):
        raise Wrong(f"Without `stream` it gave {brief(whole)}, not what `await api.whole` gives.")
    if sorted(stage.calls) != ["loop.submit", "new_job", "updates", "watch"]:
        raise Wrong(f"It called {stage.calls}. Each is needed once.")
    _require_success(whole)

    stage = _Stage([update("A", True, True), update("B", True, True, index=1)], "another")
    (body := fields(False, n=2)).model = stage.name
    try:
        reply = json.loads(bytes(_respond(function, stage, body, TextReply).body))
    except ApiError:
        raise Wrong("It refused its server's own model. Ask `api.require_model`.") from None
    if (reply["model"], reply["object"]) != (stage.name, TextReply.whole_object):
        raise Wrong(
            "On a server with another model and another `shape`, the reply is not of those. "
            "Make it with `shape(body, api.name, api.decode)`."
        )
    if [choice["text"] for choice in reply["choices"]] != ["A", "B"]:
        raise Wrong("With two choices and no `stream`, the reply needs all the job's updates.")


def _require_success(response: Any) -> None:
    if response.status_code != 200:
        raise Wrong(f"A reply that succeeds has the status 200, not {response.status_code}.")


def _check_route(function: Any) -> str:
    _check_whole(function)
    stage = _Stage([update("A", True), update("B"), update("C", last=True)])
    streamed = _respond(function, stage, fields(True))
    if not isinstance(streamed, StreamingResponse) or streamed.media_type != "text/event-stream":
        raise Wrong("With `stream`, return a StreamingResponse of type text/event-stream.")
    _require_success(streamed)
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
