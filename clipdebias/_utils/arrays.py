"""Checks and small operations on embeddings. It imports NumPy only."""

import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from clipdebias._utils.blocks import map_blocks, widened

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported torch
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: object, name: str) -> np.ndarray:
    """An array of real numbers, sharing memory where it can."""
    if is_tensor(value):
        tensor = value.detach().cpu()
        value = tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length") from error
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def as_matrix(value: object, name: str) -> np.ndarray:
    """(n, d) rows; a single vector becomes one row."""
    array = to_numpy(value, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n, d), not {array.shape}")
    return np.atleast_2d(array)


def require_finite(rows: np.ndarray, name: str, first_row: int = 0) -> None:
    def check(block: slice) -> None:
        part = rows[block]
        is_half = part.dtype == np.float16  # for which `isfinite` is ten times slower
        bad = part.view(np.int16) & 0x7C00 == 0x7C00 if is_half else ~np.isfinite(part)
        if bad.any():
            row = first_row + block.start + np.argwhere(bad)[0, 0]
            raise ValueError(f"{name} has NaN or infinite values, first in row {row}")

    list(map_blocks(check, len(rows), rows[:1].size))


def require_same_width(**shapes: tuple[int, ...]) -> None:
    if len({shape[-1] for shape in shapes.values()}) > 1:
        widths = " but ".join(f"{name} has {shape[-1]}" for name, shape in shapes.items())
        raise ValueError(f"the dimensions differ: {widths}; are they from the same model?")


def unit(vectors: np.ndarray) -> np.ndarray:
    """A copy scaled to length 1 along the last axis. Zero vectors stay zero."""
    vectors = widened(vectors)
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def total_variance(rows: np.ndarray) -> float:
    """The rows' mean squared distance from their mean, from a sample if many. Never 0."""
    return float(widened(rows[:: 1 + len(rows) // 20_000]).var(axis=0).sum()) or 1.0
