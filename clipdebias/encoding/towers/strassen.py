"""Float32 matrix multiplies with seven half-size products in place of eight."""

from functools import cached_property

import torch
from torch import Tensor

from clipdebias.encoding.towers.layers import Dense

_FEWEST_ROWS = 1024  # below this, half-size products are too slow and the sums are not repaid


class StrassenDense:
    """A `Projection` by one level of Winograd's form of Strassen's algorithm.

    A CPU's BLAS already runs at the hardware's limit, so fewer multiplications is the only gain
    left in float32. The weights are constant, so their four sums are made once and kept.
    """

    def __init__(self, dense: Dense) -> None:
        self.dense = dense

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        if not self._repays(x):
            return self.dense(x, gain)
        return self._product(x, gain).add_(self.dense.bias, alpha=gain)

    def add_to(self, stream: Tensor, x: Tensor, gain: float = 1.0) -> None:
        if self._repays(x):
            stream.add_(self._product(x, gain)).add_(self.dense.bias)
        else:
            self.dense.add_to(stream, x, gain)

    def _repays(self, x: Tensor) -> bool:
        rows = x.shape[:-1].numel()
        halves = all(size % 2 == 0 for size in (rows, *self.dense.weight.shape))
        return halves and rows >= _FEWEST_ROWS

    def _product(self, x: Tensor, gain: float) -> Tensor:
        result = x.new_empty(*x.shape[:-1], len(self.dense.bias))
        b11, _, b21, b22 = _quarters(self.dense.weight.T)
        t1, t2, t3, t4 = self._sums
        a11, a12, a21, a22 = _quarters(x.flatten(0, -2))
        c11, c12, c21, c22 = _quarters(result.flatten(0, -2))
        # Ordered so that the result's own quarters hold every partial sum.
        s = a21 + a22
        c22.addmm_(s, t1, beta=0, alpha=gain)
        c11.addmm_(a11, b11, beta=0, alpha=gain)
        c21.copy_(c11).addmm_(s.sub_(a11), t2, alpha=gain)
        c11.addmm_(a12, b21, alpha=gain)
        torch.add(c21, c22, out=c12).addmm_(s.sub_(a12), b22, alpha=-gain)
        c21.addmm_(torch.sub(a11, a21, out=s), t3, alpha=gain)
        c22.add_(c21)
        c21.addmm_(a22, t4, alpha=-gain)
        return result

    @cached_property
    def _sums(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        b11, b12, b21, b22 = _quarters(self.dense.weight.T)
        t1 = b12 - b11
        t2 = b22 - t1
        return t1, t2, b22 - b12, t2 - b21


def _quarters(matrix: Tensor) -> list[Tensor]:
    return [quarter for half in matrix.chunk(2) for quarter in half.chunk(2, dim=1)]
