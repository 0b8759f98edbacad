import numpy as np
from typing import Any


def draw_token(logits: np.ndarray, params: Any, roll: float) -> int:
    weights = np.exp((logits.astype(np.float64) - logits.max()) / params.temperature)
    ranked = np.argsort(-weights)
    if params.top_k > 0:
        weights[ranked[params.top_k :]] = 0
    mass = weights[ranked].cumsum()
    last_kept = np.searchsorted(mass, params.top_p * mass[-1])
    weights[ranked[last_kept + 1 :]] = 0
    edges = weights.cumsum()
    return int(np.searchsorted(edges, roll * edges[-1], side="right"))
