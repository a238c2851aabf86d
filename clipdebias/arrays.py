"""Checks and small operations on embeddings. It imports NumPy only."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

_BLOCK_VALUES = 1 << 20


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported torch
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any, name: str) -> np.ndarray:
    """An array of real numbers, sharing memory where it can."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length") from error
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def as_matrix(value: Any, name: str) -> np.ndarray:
    """(n, d) rows; a single vector becomes one row."""
    array = to_numpy(value, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n, d), not {array.shape}")
    return np.atleast_2d(array)


def require_finite(rows: np.ndarray, name: str, first_row: int = 0) -> None:
    finite = np.isfinite(rows)
    if not finite.all():
        row = first_row + np.argwhere(~finite)[0, 0]
        raise ValueError(f"{name} has NaN or infinite values, first in row {row}")


def require_same_width(**shapes: tuple[int, ...]) -> None:
    if len({shape[-1] for shape in shapes.values()}) > 1:
        widths = " but ".join(f"{name} has {shape[-1]}" for name, shape in shapes.items())
        raise ValueError(f"the dimensions differ: {widths}; are they from the same model?")


def unit(vectors: np.ndarray) -> np.ndarray:
    """A copy scaled to length 1 along the last axis. Zero vectors stay zero."""
    vectors = vectors.astype(np.result_type(vectors.dtype, np.float32), copy=False)
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def row_blocks(count: int, values_per_row: int) -> Iterator[slice]:
    """Slices small enough that the work on each stays in the processor's cache."""
    step = max(1, _BLOCK_VALUES // max(1, values_per_row))
    return (slice(start, start + step) for start in range(0, count, step))
