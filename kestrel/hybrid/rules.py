"""Where a request can resume, and which of those places are worth their memory (appendix 35).

Full attention can resume after any block. Another kind of layer can resume only where its *state*
was kept: the last window's blocks, or one snapshot. All places here are counted in blocks.
"""

from collections.abc import Iterable, Sequence

from kestrel.base.rounding import cdiv

QUESTION = 512  # tokens at a prompt's end where the next prompt is likely to part from it
MOST_APART = 256  # tokens between two snapshots


def longest_hit(has_kv: Sequence[bool], has_state: Sequence[bool], reach: int) -> int:
    """The most leading blocks that a request can skip.

    `has_kv[i]` says that block i's KV for the full-attention layers is cached. `has_state[i]` says
    the same of its KV for the window layers, or of the snapshot taken at its end. To skip n blocks
    takes the KV of all n, and the state of the last `reach` of them, or of all if n is less.
    """
    best = run = 0
    for blocks, (kv, state) in enumerate(zip(has_kv, has_state, strict=True), 1):
        if not kv:
            break
        run = run + 1 if state else 0
        if run >= min(reach, blocks):
            best = blocks
    return best


def snapshot_stride(snapshot_bytes: int, block_bytes: int, block_size: int) -> int:
    """Blocks between snapshots: enough that they cost no more than the KV, up to MOST_APART."""
    return max(1, min(cdiv(snapshot_bytes, max(block_bytes, 1)), MOST_APART // block_size))


def resume_points(
    prompt_tokens: int, block_size: int, stride: int, forks: Iterable[int] = ()
) -> set[int]:
    """The places in a prompt where a later one is likely to resume.

    The same prompt, sent again, resumes before its last token. A chat's next turn may need the
    block before that, since a template can rewrite the start of the reply. A second question on a
    document parts somewhere in the last QUESTION tokens. `forks` are where others have parted.
    """
    last = (prompt_tokens - 1) // block_size
    first = max(prompt_tokens - QUESTION, 0) // block_size // stride * stride
    return {place for place in (last, last - 1, *range(first, last, stride), *forks) if place > 0}
