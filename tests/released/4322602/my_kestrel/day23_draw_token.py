import numpy as np
from kestrel.engine.params import SamplingParams


def kept_weights(logits: np.ndarray, params: SamplingParams) -> np.ndarray:
    """In proportion to each token's chance, after temperature, top-k and top-p."""
    weights = np.exp((logits - logits.max()) / np.float32(params.temperature))
    if params.top_k > 0 or params.top_p < 1:
        ranked = np.sort(weights)[::-1][: params.top_k if params.top_k > 0 else None]
        mass = ranked.cumsum(dtype=np.float64)
        least = ranked[np.searchsorted(mass, params.top_p * mass[-1])]
        weights[weights < least] = 0  # tokens that tie with the last one kept all stay
    return weights


def draw(logits: np.ndarray, params: SamplingParams, roll: float) -> int:
    """Lay the kept tokens' chances end to end, and see where `roll`, in [0, 1), lands."""
    edges = kept_weights(logits, params).cumsum(dtype=np.float64)
    return int(np.searchsorted(edges, roll * edges[-1], side="right"))


draw_token = draw
