"""The transformer that the ViT and text towers share."""

from collections.abc import Callable, Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.towers.layers import (
    Dense,
    Norm,
    OneQueryAttention,
    Projection,
    Weights,
    under,
)

_QUICK_GELU = 1.702  # x * sigmoid(1.702 x) is silu(1.702 x) / 1.702


class Block:
    """One pre-norm block. Its projections run in `dtype` and its residual stream in `stream`."""

    def __init__(
        self, weights: Weights, heads: int, quick: bool, dtype: torch.dtype, stream: torch.dtype
    ) -> None:
        self.heads, self.quick = heads, quick
        self.norm_1, self.norm_2 = Norm(weights, "ln_1", stream), Norm(weights, "ln_2", stream)
        prefixes = {
            "qkv": "attn.in_proj_",
            "out": "attn.out_proj.",
            "up": "mlp.c_fc.",
            "down": "mlp.c_proj.",
        }
        self.dense = {
            role: Dense(weights[f"{prefix}weight"], weights[f"{prefix}bias"], dtype)
            for role, prefix in prefixes.items()
        }
        self.layers: dict[str, Projection] = dict(self.dense)

    def update(self, x: Tensor, causal: bool) -> None:
        """Advance (n, length, width) tokens in place."""
        count, length, _ = x.shape
        qkv = self.layers["qkv"](self.norm_1(x)).view(count, length, 3, self.heads, -1)
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=causal)
        self._finish(x, mixed.transpose(1, 2).flatten(2))

    def read(self, x: Tensor, position: int) -> Tensor:
        """This block's output at one position, which attends to all of `x`."""
        normed = self.norm_1(x)
        mixed = OneQueryAttention(*self._split_qkv(), self.heads)(normed[:, position], normed)
        token = x[:, position].clone(memory_format=torch.contiguous_format)
        self._finish(token, mixed)
        return token

    def values(self, x: Tensor) -> Tensor:
        """What each token would add to one that attended to it alone."""
        _, _, value = self._split_qkv()
        return self.dense["out"](value(self.norm_1(x)))

    def _split_qkv(self) -> tuple[Dense, Dense, Dense]:
        qkv = self.dense["qkv"]
        query, key, value = (
            Dense(weight, bias, weight.dtype)
            for weight, bias in zip(qkv.weight.chunk(3), qkv.bias.chunk(3), strict=True)
        )
        return query, key, value

    def _finish(self, x: Tensor, mixed: Tensor) -> None:
        self.layers["out"].add_to(x, mixed)
        gain = _QUICK_GELU if self.quick else 1.0
        hidden = self.layers["up"](self.norm_2(x), gain)
        hidden = F.silu(hidden, inplace=True) if self.quick else F.gelu(hidden)
        self.layers["down"].add_to(x, hidden, 1 / gain)


class Transformer:
    """A stack of blocks. The last is kept apart, as only one token's output is wanted of it."""

    def __init__(
        self, weights: Weights, heads: int, quick: bool, dtype: torch.dtype, stream: torch.dtype
    ) -> None:
        depth = sum(name.endswith(".ln_1.weight") for name in weights)
        *early, final = (under(weights, f"resblocks.{index}.") for index in range(depth))
        self.blocks = [Block(block, heads, quick, dtype, stream) for block in early]
        self.last = Block(final, heads, quick, stream, stream)

    def convert(self, make: Callable[[Dense], Projection], spared: Collection[str]) -> None:
        """Replace each projection in order, except the last block's and the first's `spared`."""
        for index, block in enumerate(self.blocks):
            roles = [role for role in block.dense if index or role not in spared]
            block.layers |= {role: make(block.dense[role]) for role in roles}

    def advance(self, x: Tensor, causal: bool = False) -> Tensor:
        """Take `x` through all but the last block, in place."""
        for block in self.blocks:
            block.update(x, causal)
        return x
