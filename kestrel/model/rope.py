"""RoPE: turn each pair of a head's dimensions by an angle that grows with position (day 18)."""

import numpy as np

from kestrel.model.config import ModelConfig


def frequencies(config: ModelConfig) -> np.ndarray:
    """Radians per position for each pair, rounded to float32 where training rounded them."""
    exponents = np.arange(0, config.head_dim, 2, dtype=np.float32) / config.head_dim
    plain = 1 / (config.rope_theta ** exponents.astype(np.float64)).astype(np.float32)
    if (scaling := config.rope_scaling) is None:
        return plain
    # Pairs that turned many times within the original context keep their speed. Those that
    # hardly turned are slowed by `factor`, and those between get a blend.
    turns = scaling.original_max_position_embeddings * plain / (2 * np.pi)
    low, high = scaling.low_freq_factor, scaling.high_freq_factor
    keep = np.clip((turns - low) / (high - low), 0, 1)
    return keep * plain + (1 - keep) * plain / scaling.factor


def rope_table(config: ModelConfig, length: int) -> np.ndarray:
    """float32 [length, head_dim]: a position's cosines, then its sines."""
    angles = np.outer(np.arange(length, dtype=np.float32), frequencies(config))
    wide = angles.astype(np.float64)  # float32 cosines differ from one CPU to the next
    return np.concatenate([np.cos(wide), np.sin(wide)], axis=1, dtype=np.float32)
