"""The layers that the towers share."""

from collections.abc import Mapping
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = Mapping[str, Tensor]


def under(weights: Weights, prefix: str) -> dict[str, Tensor]:
    """The weights of one submodule, without its prefix."""
    return {name[len(prefix) :]: w for name, w in weights.items() if name.startswith(prefix)}


class Projection(Protocol):
    """An affine layer over the last axis, in whichever arithmetic."""

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        """gain * (W x + b)"""

    def add_to(self, stream: Tensor, x: Tensor, /, gain: float = 1.0) -> None:
        """stream += gain * W x + b"""


class Dense:
    """A floating-point `Projection`. Gains and residual sums ride on the matrix multiply."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.weight, self.bias = weight.to(dtype), bias.to(dtype)

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        rows = x.flatten(0, -2).to(self.weight.dtype)
        bias = self.bias if gain == 1 else self.bias * gain
        return torch.addmm(bias, rows, self.weight.T, alpha=gain).view(*x.shape[:-1], -1)

    def add_to(self, stream: Tensor, x: Tensor, gain: float = 1.0) -> None:
        rows, total = x.flatten(0, -2).to(self.weight.dtype), stream.view(-1, stream.shape[-1])
        if stream.dtype == rows.dtype:
            total.addmm_(rows, self.weight.T, alpha=gain).add_(self.bias)
        else:
            total.add_(torch.addmm(self.bias, rows, self.weight.T, alpha=gain))


class Norm:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        self.weight = weights[f"{name}.weight"].to(dtype)
        self.bias = weights[f"{name}.bias"].to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias)


class OneQueryAttention:
    """Multi-head attention for a single query.

    It moves the key projection onto the query and the value projection after the weighted sum,
    so that no token is projected at all.
    """

    def __init__(self, query: Dense, key: Dense, value: Dense, heads: int) -> None:
        self.query, self.key, self.value, self.heads = query, key, value, heads

    def __call__(self, asker: Tensor, tokens: Tensor, prior: Tensor | None = None) -> Tensor:
        """(n, width) and (n, length, width) to (n, width), before the output projection.

        `prior` (n, length) multiplies each token's share of the attention.
        """
        count, _, width = tokens.shape
        by_head = (self.heads, width // self.heads, width)
        queries = self.query(asker, by_head[1] ** -0.5).view(count, self.heads, -1)
        # The key's bias shifts all of a head's scores alike, which the softmax ignores.
        probes = torch.einsum("nhc,hcw->nhw", queries, self.key.weight.view(by_head))
        scores = probes @ tokens.mT
        if prior is not None:
            scores += prior.log()[:, None]
        mixed = scores.softmax(-1) @ tokens
        values = torch.einsum("nhw,hcw->nhc", mixed, self.value.weight.view(by_head))
        return values.reshape(count, width) + self.value.bias
