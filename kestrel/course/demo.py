"""Ask one question about a long document three times: cold, warm, and from a new process."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from kestrel import LLM, Result, SamplingParams
from kestrel.course.labs.handbook import HANDBOOK, about_handbook

QUESTION = "What is the rule about a cache?"


def ask(folder: str, times: int) -> list[Result]:
    params = SamplingParams(max_tokens=60, temperature=0, logprobs=True)
    with LLM(cache_dir=folder) as llm:
        return [llm.chat(about_handbook(QUESTION), params) for _ in range(times)]


def show(label: str, result: Result) -> None:
    print(
        f"\n{label:<12} {result.cached_tokens:>5,} of {result.prompt_tokens:,} tokens reused, "
        f"first token after {result.first_token_seconds * 1000:,.0f} ms\n  {result.text}",
        flush=True,
    )


def main() -> None:
    print(f"Document: a handbook of {len(HANDBOOK.split()):,} words. Question: {QUESTION}")
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = ask(folder, 2)
        show("Cold", cold)
        show("Warm", warm)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            [restarted] = process.submit(ask, folder, 1).result()
        show("New process", restarted)
    same = all(
        (r.token_ids, r.logprobs) == (cold.token_ids, cold.logprobs) for r in (warm, restarted)
    )
    print(f"\nThe same tokens and log-probabilities, bit for bit: {'yes' if same else 'no'}")


if __name__ == "__main__":
    main()
