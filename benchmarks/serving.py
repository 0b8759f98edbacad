"""Time `kestrel serve` against `LLM.generate` on the same requests, then run the load test.

The server is the real command in a process of its own, and shares the CPUs with its clients.
"""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks.cpu.rounds import Rounds, ratio
from benchmarks.load import load_test
from benchmarks.record import parser, record, shown, summary
from kestrel import LLM, SamplingParams
from kestrel.base.machine import this_machine
from kestrel.model.hub import DEFAULT_MODEL
from kestrel.serve import Server

PROMPT, REPLY = 32, 64  # short prompts, so that the cost of streaming is not hidden by prefill


@contextmanager
def served(model: str) -> Iterator[int]:
    command = [sys.executable, "-m", "kestrel.cli", "serve", "--model", model, "--port", "0"]
    flags = ["--device", "cpu", "--no-enable-prefix-caching", "--api-key", "bench"]
    with subprocess.Popen(command + flags, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            for line in process.stderr or ():
                if found := re.search(r":(\d+)/v1$", line):
                    yield int(found[1])
                    return
                said += line
            raise RuntimeError(f"The server did not start:\n{said}")
        finally:
            process.terminate()


async def post(port: int, prompt: list[int], stream: bool) -> None:
    """A client that does as little as it can, so that the server is what is timed."""
    options: dict[str, Any] = {"max_tokens": REPLY, "temperature": 0, "ignore_eos": True}
    options |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    body = json.dumps(options | {"prompt": prompt})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer bench\r\n"
        "Connection: close\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    reply = await reader.read()
    writer.close()
    if f'"completion_tokens":{REPLY},'.encode() not in reply:
        raise RuntimeError(f"A reply was not whole: {reply[-300:]!r}")


async def post_all(port: int, prompts: list[list[int]], stream: bool) -> None:
    await asyncio.gather(*(post(port, prompt, stream) for prompt in prompts))


def compare(llm: LLM, port: int, clients: int, rounds: int) -> dict[str, Any]:
    """The three ways take turns, and each ratio is between neighbours in time."""
    dice = random.Random(0)
    prompts = [dice.choices(range(3, 300), k=PROMPT) for _ in range(clients)]
    params = SamplingParams(max_tokens=REPLY, temperature=0, ignore_eos=True)
    ways = {
        "whole": lambda: asyncio.run(post_all(port, prompts, stream=False)),
        "generate": lambda: llm.generate(prompts, params),
        "streamed": lambda: asyncio.run(post_all(port, prompts, stream=True)),
    }

    def rate(way: Callable[[], object]) -> float:
        start = time.perf_counter()
        way()
        return clients * REPLY / (time.perf_counter() - start)

    runs = {name: partial(rate, way) for name, way in ways.items()}
    for name in ("whole", "generate"):  # each process touches its memory for the first time
        runs[name]()
    rates = Rounds(rounds).take_turns(runs)
    ratios = {
        f"{name}_ratio": ratio(rates[name], rates["generate"]) for name in ("whole", "streamed")
    }
    row = {name: summary(samples) for name, samples in rates.items()} | ratios
    shown(clients=clients, **{name: figure["median"] for name, figure in row.items()})
    return {"clients": clients, **row}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default=DEFAULT_MODEL)
    flags.add_argument("--rounds", type=int, default=15)
    flags.add_argument("--clients", type=int, nargs="+", default=[1, 16])
    flags.add_argument("--no-load-test", action="store_true")
    arguments = flags.parse_args()
    figures: dict[str, Any] = {"model": arguments.model, "prompt": PROMPT, "reply": REPLY}
    with (
        LLM(arguments.model, device="cpu", enable_prefix_caching=False) as llm,
        served(arguments.model) as port,
    ):
        rows = [compare(llm, port, clients, arguments.rounds) for clients in arguments.clients]
        figures["tokens_per_second"] = rows
    if not arguments.no_load_test:
        with LLM(arguments.model, device="cpu", num_blocks=96) as llm, Server(llm) as server:
            figures["load_test"] = shown(**load_test(server, clients=64, each=4))
    machine = this_machine()
    record(arguments, "serving", machine.name, ["numba", "fastapi", "uvicorn"], figures)


if __name__ == "__main__":
    main()
