"""A model of a texture: how its pixels are laid out, and how they are blended (day 15)."""

import numpy as np


def z_order(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A pixel's place in memory: the bits of x and of y, taken in turn."""
    place = np.zeros_like(x)
    for bit in range(15):
        place |= (x >> bit & 1) << (2 * bit) | (y >> bit & 1) << (2 * bit + 1)
    return place


def rotated(x: np.ndarray, y: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """The pixels nearest to the points (x, y), after a turn about (0, 0)."""
    cos, sin = np.round([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 9)
    return np.rint(x * cos - y * sin).astype(int), np.rint(x * sin + y * cos).astype(int)


def sample(image: np.ndarray, x: float, y: float) -> float:
    """What `tex2D` gives. Pixel [row, column] has its centre at (column + 0.5, row + 0.5)."""
    height, width = image.shape
    x, y = np.clip(x - 0.5, 0, width - 1), np.clip(y - 0.5, 0, height - 1)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
    across, down = x - left, y - top
    upper = (1 - across) * image[top, left] + across * image[top, right]
    lower = (1 - across) * image[bottom, left] + across * image[bottom, right]
    return float((1 - down) * upper + down * lower)
