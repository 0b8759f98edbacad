"""Time the same engine with and without guesses, and llama.cpp's speculation on the same prompts.

docs/speculation.md gives the method. The replies are printed, because one that repeats itself
would flatter a lookup.
"""

import argparse
import re
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.record import parser, record, shown
from benchmarks.speculation_prompts import CHANGE, CHAT, EDIT, QUOTE
from kestrel import LLM, SamplingParams
from kestrel.base.machine import this_machine
from kestrel.kernels.cpu.kernel_set import usable_cpus
from kestrel.model.hub import DEFAULT_MODEL

GREEDY = SamplingParams(max_tokens=128, temperature=0, logprobs=True)
WILD = SamplingParams(max_tokens=96, temperature=3, seed=0, ignore_eos=True, logprobs=True)
CROWD = [f"{n}. {CHAT[n % len(CHAT)]}" for n in range(16)]
ROWS = {  # the batches that are run, and how
    "edit": ([[text] for text in EDIT], GREEDY),
    "change": ([[text] for text in CHANGE], GREEDY),
    "quote": ([[text] for text in QUOTE], GREEDY),
    "chat": ([[text] for text in CHAT], GREEDY),
    "failing": ([[text] for text in CHAT[:2]], WILD),
    "16-streams": ([CROWD], replace(GREEDY, max_tokens=32, ignore_eos=True)),
}


def user(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


@dataclass
class Run:
    """One engine at work on a batch, with a clock that runs only during its own steps."""

    llm: LLM
    texts: Sequence[str]
    params: SamplingParams
    prefill: float = 0
    decode: float = 0

    def __post_init__(self) -> None:
        self.before = self.llm.stats()
        self.requests = [self.llm.engine.add_request(user(t), self.params) for t in self.texts]

    @property
    def written(self) -> list[int]:
        return [len(request.tokens) - request.prompt_tokens for request in self.requests]

    def step(self) -> None:
        started, start = min(self.written) > 0, time.perf_counter()
        self.llm.engine.step()
        seconds = time.perf_counter() - start
        self.decode += seconds * started
        self.prefill += seconds * (not started)

    def count(self, name: str) -> int:
        return self.llm.stats()[name] - self.before[name]


def race(engines: Mapping[str, LLM], texts: Sequence[str], params: SamplingParams) -> Any:
    """Whichever is behind takes the next step, so all meet the same noise at the same token."""
    runs = {name: Run(llm, texts, params) for name, llm in engines.items()}
    while busy := [run for run in runs.values() if run.llm.engine.has_unfinished_requests()]:
        min(busy, key=lambda run: sum(run.written)).step()
    plain = runs.pop("plain")
    print(f"\n{texts[0][-70:]!r}\n{plain.requests[0].text}\n")
    found: dict[str, Any] = {"prompt": plain.requests[0].prompt_tokens, "reply": plain.written[0]}
    found["plain tokens/s"] = (sum(plain.written) - len(texts)) / plain.decode
    for name, run in runs.items():
        if [r.result for r in run.requests] != [r.result for r in plain.requests]:
            raise SystemExit(f"With {name}, the replies are not the same.")
        found[name] = shown(
            decode=plain.decode / run.decode,
            whole=(plain.prefill + plain.decode) / (run.prefill + run.decode),
            proposed=run.count("proposed_tokens"),
            accepted=run.count("accepted_tokens"),
        )
    return found


def llama_cpp(arguments: argparse.Namespace, prompt: str) -> dict[str, Any]:
    """Its decode speed with each kind of guess, at its own defaults."""
    common = ["-m", arguments.gguf, "-p", prompt, "--no-escape", "-n", str(GREEDY.max_tokens)]
    common += f"--temp 0 -t {arguments.threads} -fa on -c 1024".split()

    def speed(program: str, pattern: str, *more: Any) -> float:
        command = [arguments.llama_cpp / "bin" / program, *common, *more]
        said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        return float(re.findall(pattern, said)[-1])

    plain = speed("llama-completion", r"eval time.* (\S+) tokens per second", "-no-cnv")
    decoded = r"decoded .* speed: +(\S+) t/s"
    drafting = "-md", arguments.draft_gguf, "--spec-type", "draft-simple"
    return shown(
        plain=plain,
        ngram=speed("llama-lookup", decoded) / plain,
        model=speed("llama-speculative-simple", decoded, *drafting) / plain,
    )


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", metavar="ID")
    add("--draft", default=DEFAULT_MODEL, metavar="ID")
    add("--quantization", choices=["int8", "int4"])
    add("--threads", type=int, default=usable_cpus())
    add("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--llama-cpp", type=Path, metavar="DIR", help="a build, with bin/ in it")
    add("--gguf", type=Path, metavar="FILE", help="the model, for llama.cpp")
    add("--draft-gguf", type=Path, metavar="FILE", help="the draft, for llama.cpp")
    arguments = options.parse_args()
    if arguments.llama_cpp and not (arguments.gguf and arguments.draft_gguf):
        options.error("--llama-cpp needs --gguf and --draft-gguf.")
    new = partial(LLM, arguments.model, device="cpu", enable_prefix_caching=False, num_blocks=256)
    new = partial(new, quantization=arguments.quantization, num_threads=arguments.threads)
    new = partial(new, max_num_batched_tokens=1024)
    engines = {"plain": new(), "ngram": new(draft="ngram"), "model": new(draft=arguments.draft)}
    names = {"model": Path(arguments.model).name, "draft": Path(arguments.draft).name}
    for row in arguments.only:
        batches, params = ROWS[row]
        found = [race(engines, texts, params) for texts in batches]
        if arguments.llama_cpp and params is GREEDY:
            for each, [text] in zip(found, batches, strict=True):
                prompt = engines["plain"].tokenizer.render_chat(user(text))
                each["llama.cpp"] = llama_cpp(arguments, prompt)
        means = {
            name: statistics.geometric_mean(each[name]["decode"] for each in found)
            for name in ("ngram", "model")
        }
        figures = names | {"threads": arguments.threads, row: shown(**means) | {"runs": found}}
        name = f"speculation-{names['model'].lower()}-{arguments.quantization or 'bf16'}"
        record(arguments, name, this_machine().name, ["numba", "numpy"], figures, extend=True)


if __name__ == "__main__":
    main()
