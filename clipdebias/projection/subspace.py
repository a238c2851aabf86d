"""Orthogonal projection onto the complement of a few directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clipdebias._utils.arrays import (
    is_tensor,
    require_finite,
    require_same_width,
    to_numpy,
    unit,
)
from clipdebias._utils.blocks import map_blocks, row_blocks, store, widened

if TYPE_CHECKING:
    from torch import Tensor

# By bytes per value: the singular value, relative to the largest, below which a difference
# between directions is only their rounding. Removing it would remove an arbitrary direction.
_RANK_TOLERANCE = {2: 2e-3, 4: 1e-5}
_FINEST_TOLERANCE = 1e-6

# An array or a tensor. The same arithmetic serves both, but their stubs share no type.
Rows = Any


@dataclass(frozen=True, eq=False)
class PoolRows:
    """Per-row directions, `pool[indices]`, which `project_out` gathers a block at a time.

    It stands for an (n, k, d) array without taking that much memory.

    Parameters
    ----------
    pool : (m, d) array
        The vectors to choose from.
    indices : (n, k) array
        Each row's choices, as rows of `pool`.

    Attributes
    ----------
    shape : tuple of int
        (n, k, d).

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.projection import PoolRows, project_out
    >>> directions = PoolRows(np.eye(3), np.array([[0], [2]]))
    >>> directions.shape
    (2, 1, 3)
    >>> project_out(np.ones((2, 3)), directions)
    array([[0., 1., 1.],
           [1., 1., 0.]])
    """

    pool: np.ndarray
    indices: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.indices.shape, self.pool.shape[1])

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: int | slice | np.ndarray | None) -> np.ndarray:
        return self.pool[self.indices[rows]]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


@overload
def project_out(X: "Tensor", B: ArrayLike, *, normalize: bool = False) -> "Tensor": ...
@overload
def project_out(X: ArrayLike, B: ArrayLike, *, normalize: bool = False) -> np.ndarray: ...
def project_out(X: ArrayLike, B: ArrayLike, *, normalize: bool = False) -> "np.ndarray | Tensor":
    """Remove from each row of X its component in the span of the directions B.

    A head that is *fitted* on projected rows relearns the shortcut from what is left. Fit on raw
    rows and project at test time instead, as `ProjectedProbe` does.

    Parameters
    ----------
    X : (n, d) or (d,) array or tensor
        The embeddings, which are left unchanged.
    B : (d,) or (k, d) for all rows, or (n, k, d) for each row its own
        Directions of any length. Zero, repeated and dependent ones remove nothing more.
        Gradients flow through X, not B.
    normalize : bool
        Scale the result's rows to length 1. A row that lay wholly in the span stays zero.

    Returns
    -------
    array or tensor
        The projected rows, with X's kind, shape, floating type and device.

    Examples
    --------
    >>> from clipdebias import project_out
    >>> project_out([[5.0, 3.0, 4.0]], [2.0, 0.0, 0.0])
    array([[0., 3., 4.]])
    >>> project_out([[5.0, 3.0, 4.0]], [2.0, 0.0, 0.0], normalize=True)
    array([[0. , 0.6, 0.8]])
    """
    given: Rows = X if is_tensor(X) else to_numpy(X, "X")
    if given.ndim not in (1, 2):
        raise ValueError(f"X must have shape (n, d) or (d,), not {tuple(given.shape)}")
    rows = given[None] if given.ndim == 1 else given
    directions = _checked_directions(B, tuple(rows.shape))
    item_size = getattr(B, "itemsize", None) or directions[:0].itemsize
    is_float = directions[:0].dtype.kind == "f"
    tolerance = _RANK_TOLERANCE.get(item_size if is_float else 8, _FINEST_TOLERANCE)

    result, to_working = _output_like(rows)
    shared, values_per_row = None, rows.shape[1]
    if len(directions.shape) == 2:
        require_finite(directions[:], "B")
        shared = to_working(_orthonormal(directions[:], tolerance))
    else:
        values_per_row *= directions.shape[1] + 1

    @np.errstate(invalid="ignore")
    def cleaned(block: slice) -> Rows:
        x = to_working(rows[block])
        if shared is None:
            own = directions[block]
            require_finite(own, "B", block.start)
            axes = to_working(_orthonormal(own, tolerance))
            along = (axes @ x[:, :, None]).mT
            clean = (-along @ axes)[:, 0]
        else:
            along = x @ shared.T
            clean = -along @ shared
        # A NaN or an infinity shows in these few products, which saves a pass over the rows.
        if 0 in along.shape or not np.isfinite(to_numpy(along, "X")).all():
            require_finite(to_numpy(x, "X"), "X", block.start)
        clean += x
        return _renormalized(clean, x) if normalize else clean

    if is_tensor(rows):  # torch has threads of its own, and its gradient mode is per thread
        for block in row_blocks(len(rows), values_per_row // 16):
            result[block] = cleaned(block)
    else:
        list(map_blocks(lambda b: store(cleaned(b), result[b]), len(rows), values_per_row))
    return result[0] if given.ndim == 1 else result


def _checked_directions(B: ArrayLike, shape: tuple[int, ...]) -> np.ndarray | PoolRows:
    directions = B if isinstance(B, PoolRows) else to_numpy(B, "B")
    if len(directions.shape) == 1:
        directions = directions[None] if len(directions) else np.empty((0, shape[1]))
    if len(directions.shape) not in (2, 3):
        raise ValueError(f"B must have shape (d,), (k, d) or (n, k, d), not {directions.shape}")
    require_same_width(X=shape, B=directions.shape)
    if len(directions.shape) == 3 and len(directions) != shape[0]:
        raise ValueError(f"B has directions for {len(directions)} rows, but X has {shape[0]} rows")
    return directions


def _output_like(rows: Rows) -> tuple[Rows, Callable[[Rows], Rows]]:
    """An empty result, and the conversion of any array to the kind that the sums are done in."""
    if is_tensor(rows):
        import torch

        dtype = rows.dtype if rows.is_floating_point() else torch.get_default_dtype()
        working = torch.promote_types(dtype, torch.float32)
        result = rows.new_empty(rows.shape, dtype=dtype)
        return result, lambda array: torch.as_tensor(array, dtype=working, device=rows.device)
    kept = rows.dtype if rows.dtype.kind == "f" else np.dtype(float)
    wide = np.promote_types(kept, np.float32)
    return np.empty(rows.shape, kept), lambda array: np.asarray(widened(array), wide)


def _orthonormal(directions: np.ndarray, tolerance: float) -> np.ndarray:
    """Orthonormal rows with the span of (..., k, d) directions, and zero rows beyond its rank."""
    axes = unit(directions.astype(np.float64))
    count, width = axes.shape[-2:]
    if count == 0:
        return axes
    if count > width:
        axes = np.asarray(np.linalg.qr(axes, mode="r"))
    # Whitening by the small Gram matrix is far faster than an SVD of each row's directions. It
    # squares the condition number, so nearly dependent directions need a second pass.
    for _ in range(2):
        energies, rotation = np.linalg.eigh(axes @ axes.mT)
        kept = energies > tolerance**2 * energies[..., -1:]
        gains = kept / np.sqrt(np.where(kept, energies, 1))
        axes = (rotation * gains[..., None, :]).mT @ axes
        if gains.max() < 100:
            break
    if (kept.sum(axis=-1) == width).any():
        raise ValueError(
            f"the {count} directions in B span all {width} dimensions, so nothing would be left; "
            "to give each row its own direction, pass shape (n, 1, d)"
        )
    return axes


def _renormalized(clean: Rows, original: Rows) -> Rows:
    energy = (clean * clean).sum(-1)[:, None]
    # What is left of a row inside the span is rounding, which must not be blown up to length 1.
    is_left = energy > 1e-11 * (original * original).sum(-1)[:, None]
    return clean * (is_left / (energy + ~is_left) ** 0.5)
