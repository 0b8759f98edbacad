"""How near a real model comes to float16's limit, with the rounding that the GPU's kernels have.

A T4 has no bfloat16, so it runs in float16, which ends at 65,504. This needs no card: plain
PyTorch rounds wherever the Triton set does, and a float32 model runs beside it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.record import parser, record, shown
from kestrel.base.rounding import cdiv
from kestrel.engine.runner import Runner
from kestrel.kernels.interface import Array, Batch, Kernels, Span
from kestrel.kernels.reference import ReferenceKernels
from kestrel.model import DEFAULT_MODEL
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.llama import Llama
from kestrel.model.tokenizer import Tokenizer

ROOT, CHUNK, BLOCK = Path(__file__).parents[1], 256, 16
SCRIPTS = (
    "缓存把还会用到的数据放在近处。キャッシュは小さくて速い。캐시는 작고 빠르다. "
    "Кэш хранит нужные данные рядом. الذاكرة المؤقتة صغيرة وسريعة. कैश छोटा और तेज़ है। 🦅🧠💾\n"
)


class Float16Kernels(ReferenceKernels):
    """Rounds as `TritonKernels` does, and notes the largest magnitude in each kind of buffer."""

    def __init__(self) -> None:
        super().__init__(torch.float16)
        self.peaks: defaultdict[str, float] = defaultdict(float)

    def note(self, name: str, values: Tensor) -> None:
        size = values.float().abs().nan_to_num(torch.inf, torch.inf).max().item()
        self.peaks[name] = max(self.peaks[name], size)

    def pack(self, weight: Array) -> Tensor:
        self.note("weights", packed := super().pack(weight))
        return packed

    def rms_norm(
        self, x: Tensor, add: Tensor | None, scale: Tensor, eps: float, out: Tensor
    ) -> None:
        super().rms_norm(x, add, scale, eps, out)
        self.note("residual (float32)", x)
        self.note("normed", out)

    def rope(self, heads: Tensor, count: int, positions: Tensor, angles: Tensor) -> None:
        self.note("qkv", heads)
        super().rope(heads, count, positions, angles)

    def swiglu(self, gate_up: Tensor, out: Tensor) -> None:
        super().swiglu(gate_up, out)
        self.note("gate_up", gate_up)
        self.note("gated", out)

    def attention(self, heads: Tensor, cache: Tensor, batch: Batch, out: Tensor) -> None:
        """The softmax's weights are rounded before they meet the values, and its sum is not."""
        _, q_heads, dim = out.shape
        starts = batch.starts.tolist()
        for table, first, end in zip(batch.block_tables, starts, starts[1:], strict=False):
            positions = batch.positions[first:end]
            length = int(positions[-1]) + 1
            context = cache[:, :, table].flatten(2, 3)[:, :, :length].float()
            keys, values = context.repeat_interleave(q_heads // cache.shape[1], dim=1)
            scores = heads[first:end, :q_heads].float().transpose(0, 1) / dim**0.5 @ keys.mT
            scores.masked_fill_(torch.arange(length) > positions[:, None], -torch.inf)
            weights = scores.sub_(scores.amax(-1, keepdim=True)).exp_()
            mixed = weights.half().float() @ values / weights.sum(-1, keepdim=True)
            out[first:end] = mixed.transpose(0, 1)
        self.note("qkv", heads)
        self.note("mixed", out)


def prompts(tokenizer: Tokenizer, vocab: int, size: int, longest: int) -> dict[str, list[int]]:
    """Each has `size` tokens at most, but for the long one."""
    random, encode = np.random.default_rng(0), tokenizer.encode
    prose = "\n".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    turns = "<|im_start|>user\nWhy is a cache fast?<|im_end|>\n<|im_start|>assistant\n"
    texts = {
        "chat": turns + prose[: 8 * size],
        "code": (ROOT / "kestrel/kernels/triton/attention.py").read_text("utf-8"),
        "other scripts": SCRIPTS * size,
        "one word repeated": " the" * size,
        "blank lines": "\n \n\t" * size,
        "digits": "".join(map(str, random.integers(10, size=size))),
        "special tokens": "<|im_start|><|im_end|><|endoftext|>" * size,
    }
    short = {name: encode(text)[:size] for name, text in texts.items()}
    noise = random.integers(vocab, size=size).tolist()
    return short | {"random tokens": noise, "long": encode(prose[: 8 * longest])[:longest]}


def steps(ids: list[int]) -> Iterator[list[Span]]:
    """Every token is a span, so that it goes through the whole model and gives logits."""
    for start in range(0, len(ids), CHUNK):
        end = min(start + CHUNK, len(ids))
        table = range(cdiv(end, BLOCK))
        yield [Span([ids[place]], place, table, True) for place in range(start, end)]


def new_runner(model: str | Path, kernels: Kernels, longest: int) -> Runner:
    llama = Llama(Checkpoint(model), kernels, longest, CHUNK, CHUNK)
    return Runner(llama, max(CHUNK, cdiv(longest, BLOCK)), BLOCK)


def compare(half: Runner, full: Runner, passes: Iterator[list[Span]]) -> dict[str, float]:
    """float16's next-token distributions against float32's, at every position."""
    divergences, same = [], []
    for spans in passes:
        found, right = (runner.forward(spans).log_softmax(1) for runner in (half, full))
        divergences.append((right.exp() * (right - found)).sum(1))
        same.append(found.argmax(1) == right.argmax(1))
    kl, agree = torch.cat(divergences), torch.cat(same).float().mean().item()
    return {
        "tokens": len(kl),
        "mean_kl": kl.mean().item(),
        "max_kl": kl.max().item(),
        "same": agree,
    }


def measure(
    model: str | Path, size: int, longest: int, show: Callable[..., Any] = dict
) -> dict[str, Any]:
    """A row for each prompt, and the largest magnitudes over them all."""
    kernels, most = Float16Kernels(), max(size, longest)
    half, full = (new_runner(model, k, most) for k in (kernels, ReferenceKernels(torch.float32)))
    vocab, tokenizer = half.model.config.vocab_size, Tokenizer(Checkpoint(model).folder)
    work = {name: steps(ids) for name, ids in prompts(tokenizer, vocab, size, longest).items()}
    # A text's first token has by far the largest activations, so many are tried in that place.
    firsts = np.linspace(0, vocab - 1, min(size, CHUNK), dtype=int).tolist()
    work["first tokens"] = iter([[Span([id_], 0, [n], True) for n, id_ in enumerate(firsts)]])
    rows, weights = [], kernels.peaks.pop("weights")
    for name, passes in work.items():
        kernels.peaks.clear()
        rows.append(show(prompt=name, **compare(half, full, passes), **kernels.peaks))
    peaks = {name: max(row[name] for row in rows) for name in kernels.peaks}
    return {"prompts": rows, "peaks": show(weights=weights, **peaks)}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default=DEFAULT_MODEL)
    flags.add_argument("--tokens", type=int, default=512, help="of each prompt")
    flags.add_argument("--longest", type=int, default=8192, help="tokens of the long prompt")
    arguments = flags.parse_args()
    figures = measure(arguments.model, arguments.tokens, arguments.longest, shown)
    name = Path(arguments.model).name
    record(arguments, "gpu-float16", name, ["torch"], {"model": arguments.model} | figures)


if __name__ == "__main__":
    main()
