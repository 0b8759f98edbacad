"""What each quantised format loses, ours and llama.cpp's, on several kinds of text.

It is the `quality` row of `benchmarks.quantised`. Each side is compared with its own bf16.
"""

import argparse
import inspect
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from benchmarks.cpu.engines import LlamaCpp
from benchmarks.record import shown
from kestrel import LLM
from kestrel.lessons.quantising.quality import compare, weight_bytes

WINDOW = 512
MOST_LETTERS = 16  # for each token wanted. No more of a text is read into the tokenizer
BOOK = Path(__file__).parents[1] / "book"
TEXTS = {  # that every clone has. None of them tuned a format
    "book": lambda: "\n".join(path.read_text("utf-8") for path in sorted(BOOK.glob("p*.md"))),
    "manual": lambda: " ".join(" ".join(topics[name] for name in sorted(topics)).split()),
    "code": lambda: inspect.getsource(argparse),
}
REPORTED = {  # by llama-perplexity, and how each becomes one of our figures
    "perplexity": (r"Mean PPL\(Q\) +: +(\S+)", lambda x: x),
    "rise": (r"Mean PPL\(Q\)/PPL\(base\) +: +(\S+)", lambda x: x - 1),
    "divergence": (r"Mean +KLD: +(\S+)", lambda x: x),
    "agreement": (r"Same top p: +(\S+)", lambda x: x / 100),
    "rise_error": (r"Mean PPL\(Q\)/PPL\(base\) +: +\S+ ± +(\S+)", lambda x: x),
    "divergence_error": (r"Mean +KLD: +\S+ ± +(\S+)", lambda x: x),
}


def named_text(name: str) -> tuple[str, str]:
    """One of `TEXTS`, or else a file in UTF-8."""
    try:
        return Path(name).name, TEXTS[name]() if name in TEXTS else Path(name).read_text("utf-8")
    except (OSError, UnicodeError) as error:
        wanted = f"{', '.join(TEXTS)} or a file in UTF-8"
        raise argparse.ArgumentTypeError(f"{name} is not {wanted}: {error}") from error


def quality(
    arguments: argparse.Namespace,
    folder: Path,
    ours: Mapping[str, Mapping[str, Any]],
    theirs: Mapping[str, Path],
) -> dict[str, Any]:
    """`ours` has the options of each of our formats, and `theirs` has llama.cpp's files."""
    new = partial(LLM, folder, device="cpu", num_threads=arguments.threads, num_blocks=WINDOW // 16)
    original, count = new(enable_prefix_caching=False), arguments.windows
    needed = WINDOW * max(2, count)  # llama-perplexity asks for two windows
    texts = {name: text[: MOST_LETTERS * needed] for name, text in arguments.texts}
    tokens = {name: original.tokenizer.encode(text) for name, text in texts.items()}
    for name, ids in tokens.items():
        if len(ids) < needed:
            raise SystemExit(f"{name} has {len(ids)} tokens, and {count} windows need {needed}.")
    engines = {name: new(enable_prefix_caching=False, **how) for name, how in ours.items()}
    runners = {name: llm.engine.runner for name, llm in engines.items()}
    sizes = {
        n: weight_bytes(x.engine.runner.model) for n, x in ({"bf16": original} | engines).items()
    }
    sizes |= {n: LlamaCpp(arguments.llama_cpp, f, 1, None).weight_bytes for n, f in theirs.items()}
    found = {}
    for name, ids in tokens.items():
        windows = [ids[i * WINDOW : (i + 1) * WINDOW] for i in range(count)]
        scores = compare(original.engine.runner, runners, windows) if ours else {}
        found[name] = {kind: asdict(score) for kind, score in scores.items()}
        found[name] |= _llama_cpp(arguments, texts[name], theirs) if theirs else {}
        for kind, figures in found[name].items():
            shown(text=name, format=kind, **figures)
    return {"scored tokens": count * (WINDOW // 2 - 1), "weight bytes": sizes, "texts": found}


def _llama_cpp(
    arguments: argparse.Namespace, text: str, files: Mapping[str, Path]
) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "text").write_bytes(text.encode())
        command = [arguments.llama_cpp / "bin/llama-perplexity", "-f", f"{scratch}/text"]
        command += f"-c {WINDOW} -b {WINDOW} --chunks {arguments.windows}".split()
        command += ["-t", str(arguments.threads), "-fa", "on"]
        command += ["--kl-divergence-base", f"{scratch}/logits", "-m"]
        run = partial(subprocess.check_output, stderr=subprocess.STDOUT, encoding="utf-8")
        run([*command, arguments.gguf])
        said = {name: run([*command, file, "--kl-divergence"]) for name, file in files.items()}
    return {
        name: {
            key: fix(float(re.findall(at, said[name])[0])) for key, (at, fix) in REPORTED.items()
        }
        for name in files
    }
