"""Answer "Measure this machine". `web/src/measure-worker.ts` calls `measure`."""

import json
from collections.abc import Callable

import numpy as np

from kestrel.course.language.speaking import translate
from kestrel.course.page.measuring import loops, memory
from kestrel.course.page.measuring.stopwatch import Stopwatch
from kestrel.kernels.wasm.library import load

EXPERIMENTS = {each.day: each for each in (*memory.EXPERIMENTS, *loops.EXPERIMENTS)}


def measure(request: str, send: Callable[[str], None]) -> None:
    """The request and the messages are JSON, as `web/src/measure-protocol.ts` has them."""
    job = json.loads(request)
    experiment, found = EXPERIMENTS[job["day"]], []
    try:
        for values in experiment.measure(Stopwatch(load("lessons")), job["xs"][: job["count"]]):
            found.append(np.atleast_1d(values).tolist())
            send(json.dumps({"kind": "point", "values": found[-1]}))
    except MemoryError:
        send(json.dumps({"kind": "no memory"}))
        return
    claim, theirs = experiment.claim, experiment.ratio_of(job["book"][: len(found)])
    finding = (
        f"On your machine, {claim.format(experiment.ratio_of(found))}. "
        f"For the same points, the book's ratio is {theirs}."
    )
    send(json.dumps({"kind": "done", "finding": translate(finding)}))
