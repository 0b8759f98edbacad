"""The one thread that steps the engine, for every client at once (day 30).

A step can take a second, and the HTTP thread must never wait that long. So it never takes the
engine's lock: jobs come here through a queue, and copies of the news go back.
"""

import asyncio
import logging
import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from kestrel.engine.params import SamplingParams
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler
from kestrel.schemas.limits import SchemaError
from kestrel.serve.admission import Admission
from kestrel.serve.errors import ApiError
from kestrel.serve.job import Job, Update
from kestrel.serve.metrics import Metrics

if TYPE_CHECKING:
    from kestrel.llm import LLM

log = logging.getLogger("kestrel")
Mail = list[tuple[Job, Update | ApiError]]
CLOSING = "The server is shutting down."
# The longest, in seconds, that a step waits for the last one's news to be sent. Run side by side,
# the two threads would fight over the GIL and the cores, which costs more than the wait.
SENDING = 0.005
DISK_WAIT = 0.01  # the longest that newcomers go unseen while every request waits for the disk
RETRY = 1.0  # seconds between the requests with which a failed engine is tried again


class EngineLoop:
    """Takes jobs from an inbox, steps the engine, and posts each job its updates."""

    def __init__(self, llm: "LLM", max_queue: int) -> None:
        self.llm, self.engine, self.max_queue = llm, llm.engine, max_queue
        self.admission, self.metrics = Admission(llm), Metrics(llm.stats())
        self.healthy = True  # whether the latest step worked, for at least one request
        self._failed_at = -math.inf
        self.deadline = math.inf  # finite once the server has been told to stop
        self.inbox: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self.jobs: list[Job] = []  # those that the engine has
        self._errands: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._inbox_lock = threading.Lock()  # over entry to the inbox
        self._counted: list[Job] = []  # by the HTTP thread: in the inbox, the engine, or unread

    # These run on the HTTP thread.

    def require_few_enough(self, choices: int) -> None:
        if choices > self.max_queue:  # not a 429, since trying again would never help
            message = f"That asks for {choices:,} replies. The limit is {self.max_queue:,} at once."
            raise ApiError(400, message)

    def require_room(self, choices: int) -> None:
        if self.deadline < math.inf:
            raise ApiError(503, CLOSING)
        self.require_few_enough(choices)
        self._counted = [job for job in self._counted if not job.over]
        if sum(len(job.requests) for job in self._counted) + choices > self.max_queue:
            message = f"The queue is full (its limit is {self.max_queue:,}). Try again shortly."
            raise ApiError(429, message, code="queue_full")

    def submit(self, job: Job) -> None:
        """Put a job in the inbox, or raise if the server has no room for it."""
        self._http = asyncio.get_running_loop()
        with self._inbox_lock:
            self.require_room(len(job.requests))
            self._counted.append(job)
            self.inbox.put(job)

    async def between_steps(self, errand: Callable[[], None]) -> None:
        """Have the engine's thread call a function, and raise here whatever that raises."""
        with self._inbox_lock:
            if self.deadline < math.inf:
                raise ApiError(503, CLOSING)
            self._errands.append((errand, done := Future[None]()))
        await asyncio.wrap_future(done)

    # The rest run on the engine's.

    def run(self) -> None:
        """Until the deadline, or until there is a deadline and nothing left to do."""
        before, self.engine.disk_wait = self.engine.disk_wait, DISK_WAIT
        try:
            while time.monotonic() < self.deadline:
                if not self.jobs and self.inbox.empty() and self.deadline < math.inf:
                    break
                try:
                    self.turn()
                    self._try_again()
                    self._run_errands()
                except Exception as error:
                    log.exception("The engine failed. Its unfinished requests get an error.")
                    self._note_failure()
                    self._fail_all(500, f"The engine failed with {type(error).__name__}.")
        finally:
            self.engine.disk_wait = before
            with self._inbox_lock:
                self.deadline = -math.inf
            while not self.inbox.empty():
                self.jobs.append(self.inbox.get())
            self._fail_all(503, CLOSING)
            self._run_errands()

    def turn(self) -> None:
        """Take in whoever has arrived, drop whoever has left, step once, and post the news."""
        with suppress(queue.Empty):
            while True:  # with nothing to do, wait here a while
                self._take_in(self.inbox.get(block=not self.jobs, timeout=0.1))
        with self.engine.lock:
            for job in self.jobs:
                if job.cancelled:
                    self.engine.abort(*job.requests)
            take_turns(self.engine.scheduler, self.jobs)
            if self.jobs and self.engine.step():
                self.healthy = True
            mail: Mail = [(job, news) for job in self.jobs for news in self._news(job)]
        self._post(mail)

    def close(self) -> None:
        """The web framework remembers its routes for good, and through them this loop."""
        for name in ("llm", "engine", "admission"):
            vars(self).pop(name, None)
        self._counted = []

    def _run_errands(self) -> None:
        while self._errands:
            errand, done = self._errands.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    errand()
                    self.metrics.stats = self.llm.stats()
                except Exception as error:
                    done.set_exception(error)
                else:
                    done.set_result(None)

    def _take_in(self, job: Job) -> None:
        self.jobs.append(job)
        for request in job.requests:
            try:
                self.engine.submit(request)
            except Exception as error:
                request.finish_reason, request.error = "error", error

    def _news(self, job: Job) -> Iterable[Update | ApiError]:
        """If one of a job's choices has failed, the job has. No other job is affected."""
        if (error := next((r.error for r in job.requests if r.error), None)) is None:
            return job.news()
        self.engine.abort(*job.requests)
        if isinstance(error, SchemaError):  # a dead end that only writing the reply could find
            return [ApiError(400, str(error))]
        log.error("A request failed. The others go on.", exc_info=error)
        if not self.engine.has_unfinished_requests():  # so nothing shows that the fault was its own
            self._try_alone()
        return [ApiError(500, f"The request failed with {type(error).__name__}.")]

    def _note_failure(self) -> None:
        self.healthy, self._failed_at = False, time.monotonic()

    def _try_again(self) -> None:
        """A load balancer sends nothing to a server that is unhealthy, so it asks itself."""
        if not self.healthy and not self.jobs and time.monotonic() > self._failed_at + RETRY:
            self._try_alone()

    def _try_alone(self) -> None:
        try:
            self.llm.generate([[0]], SamplingParams(max_tokens=1, temperature=0))
        except Exception:
            self._note_failure()  # the log has the cause already
        else:
            self.healthy = True

    def _fail_all(self, status: int, message: str) -> None:
        mail: Mail = [(job, ApiError(status, message)) for job in self.jobs]
        try:
            self.engine.abort(*(request for job in self.jobs for request in job.requests))
        finally:  # even if the engine is beyond repair, its clients must hear
            self._post(mail)

    def _post(self, mail: Mail) -> None:
        """Count first, so that a client who has its answer finds it in the metrics."""
        for index, (job, news) in enumerate(mail):
            if isinstance(news, ApiError):
                self.metrics.failed(len(job.open))
                job.open.clear()
            elif news.result:
                self.metrics.ended(job.requests[news.index])
                if news.result.finish_reason == "abort":
                    mail[index] = job, ApiError(503, "The request was aborted.")
        self.jobs = [job for job in self.jobs if job.open]
        self.metrics.stats = self.llm.stats()
        if mail and not self._http.is_closed():
            sent = threading.Event()
            self._http.call_soon_threadsafe(_deliver, mail, sent)  # one wake-up, for everyone
            sent.wait(SENDING)


def take_turns(scheduler: Scheduler, jobs: Sequence[Job]) -> None:
    """A request's priority is how many of its own job's are ahead of it. So jobs share equally."""
    if len(jobs) < 2 or all(len(job.requests) == 1 for job in jobs):
        return
    job_of = {request: job for job in jobs for request in job.requests}
    ahead, seen = Counter[Request](), Counter[Job]()
    for request in (*scheduler.running, *scheduler.waiting):
        if job := job_of.get(request):
            ahead[request] = seen[job]
            seen[job] += 1
    scheduler.prioritise(ahead.__getitem__)


def _deliver(mail: Mail, sent: threading.Event) -> None:
    for job, news in mail:
        job.mailbox.put_nowait(news)
    asyncio.get_running_loop().call_soon(sent.set)  # it runs after the tasks that were just woken
