"""Send rows to their experts in plain PyTorch, for the reference set and a GPU (appendix 35)."""

import numpy as np
from torch import Tensor

from kestrel.kernels.floats import to_float32
from kestrel.kernels.interface import Kernels
from kestrel.model.config import Experts


class TorchRouting:
    """It reads the experts' counts back from the card, which a CUDA graph cannot record."""

    def __init__(self, experts: Experts, kernels: Kernels) -> None:
        self.experts, self.kernels = experts, kernels

    def pack(self, router: np.ndarray) -> Tensor:
        return self.kernels.upload(to_float32(router))

    def route(self, x: Tensor, router: Tensor) -> list[tuple[int, Tensor, Tensor]]:
        weights, chosen = (x.float() @ router.T).softmax(-1).topk(self.experts.per_token)
        if self.experts.normalised:
            weights /= weights.sum(-1, keepdim=True)
        order = chosen.flatten().argsort(stable=True)
        counts = chosen.flatten().bincount().tolist()
        rows, weights = order // self.experts.per_token, weights.flatten()[order]
        shares = zip(rows.split(counts), weights.split(counts), strict=True)
        return [(expert, *share) for expert, share in enumerate(shares) if counts[expert]]

    def gather(self, x: Tensor, rows: Tensor, out: Tensor) -> None:
        self.kernels.take_rows(x, rows, out)

    def add(self, x: Tensor, rows: Tensor, weights: Tensor, out: Tensor) -> None:
        out[rows] += weights[:, None] * x
