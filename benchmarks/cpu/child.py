"""A new process that loads a model, makes one token, and reports how that went.

It imports only the engine that it is asked for, since start-up and memory are what is measured.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def in_new_process(
    engine: str,
    environment: dict[str, str] | None = None,
    python: str = sys.executable,
    checkout: Path | None = None,
    **job: Any,
) -> dict:
    """`job` has the model's folder, a prompt and a thread count, and for Kestrel any options."""
    command = [python, "-m", __name__, engine, json.dumps(job)]
    start = time.time()
    report = json.loads(subprocess.check_output(command, env=environment, cwd=checkout))
    return report | {"start_seconds": report["finished"] - start}


def new_engine(mine: bool, model: str | Path, **options: Any) -> Any:
    """Kestrel's, or the one in MY_KESTREL."""
    from kestrel import LLM

    options |= {"model": model, "device": "cpu"}
    if mine:
        from kestrel.course.reader.my_kestrel import my_arguments

        options, _ = my_arguments(**options)
    return LLM(**options)


def kestrel(
    model: str, prompt: str | list[int], threads: int, mine: bool = False, **options: Any
) -> dict:
    from kestrel import SamplingParams

    llm = new_engine(mine, model, num_threads=threads, **options)
    start = time.perf_counter()
    [result] = llm.generate([prompt], SamplingParams(max_tokens=1, temperature=0))
    seconds = time.perf_counter() - start
    return {"finished": time.time(), "seconds": seconds, "cached_tokens": result.cached_tokens}


def transformers(model: str, prompt: str | list[int], threads: int) -> dict:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging

    torch.set_num_threads(threads)
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(model)
    llm = AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16)
    ids = torch.tensor([tokenizer.encode(prompt) if isinstance(prompt, str) else prompt])
    llm.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=1, do_sample=False)
    return {"finished": time.time()}


def peak_bytes() -> int:
    """On Linux `ru_maxrss` starts from the parent's size, so it is not used there."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10


if __name__ == "__main__":
    run: Any = {"kestrel": kestrel, "transformers": transformers}[sys.argv[1]]
    print(json.dumps(run(**json.loads(sys.argv[2])) | {"peak_bytes": peak_bytes()}))
