"""CLIP's modified ResNet, with channels last throughout."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Protocol, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.configs import ModelConfig
from clipdebias.encoding.towers.layers import Dense, OneQueryAttention, Weights, under


class Convolution(Protocol):
    """A layer over (n, height, width, channels), in whichever arithmetic."""

    def __call__(self, x: Tensor) -> Tensor: ...

    def add_to(self, total: Tensor, x: Tensor) -> None: ...


class Conv:
    """A floating-point `Convolution`, with its BatchNorm."""

    def __init__(
        self, weights: Weights, conv: str, norm: str, dtype: torch.dtype, stride: int = 1
    ) -> None:
        kernel = weights[f"{conv}.weight"]
        self.stride, self.padding = [stride] * 2, [kernel.shape[-1] // 2] * 2
        self.mean, self.variance, self.gain, self.bias = (
            weights[f"{norm}.{name}"].float()
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        # In half precision, rounding the folded kernels would be most of the tower's error.
        self.is_folded = dtype == torch.float32
        self.dense = None
        if self.is_folded:
            gain = self.gain * (self.variance + 1e-5).rsqrt()
            kernel, self.bias = kernel * gain.view(-1, 1, 1, 1), self.bias - gain * self.mean
            if kernel.shape[-1] == 1:  # a plain matrix multiply, which BLAS does best
                self.dense = Dense(kernel.flatten(1), self.bias, dtype)
        self.kernel = kernel.to(dtype).contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor) -> Tensor:
        if self.dense:
            return self.dense(x)
        x = x.permute(0, 3, 1, 2)
        if not self.is_folded:
            y = F.conv2d(x, self.kernel, None, self.stride, self.padding)
            y = F.batch_norm(y, self.mean, self.variance, self.gain, self.bias)
        else:
            y = F.conv2d(x, self.kernel, self.bias, self.stride, self.padding)
        return y.permute(0, 2, 3, 1)

    def add_to(self, total: Tensor, x: Tensor) -> None:
        if self.dense:
            self.dense.add_to(total, x)
        else:
            total.add_(self(x))


def _halve(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


class _Bottleneck:
    def __init__(self, weights: Weights, halves: bool, dtype: torch.dtype) -> None:
        self.halves = halves
        self.convs = {
            role: Conv(weights, f"conv{index}", f"bn{index}", dtype)
            for index, role in enumerate(("narrow", "spread", "widen"), start=1)
        }
        if "downsample.0.weight" in weights:
            self.convs["shortcut"] = Conv(weights, "downsample.0", "downsample.1", dtype)
        self.layers: dict[str, Convolution] = dict(self.convs)

    def __call__(self, x: Tensor) -> Tensor:
        """Overwrites `x`."""
        branch = self.layers["spread"](self.layers["narrow"](x).relu_()).relu_()
        if self.halves:
            branch, x = _halve(branch), _halve(x)
        if "shortcut" in self.layers:
            x = self.layers["shortcut"](x)
        self.layers["widen"].add_to(x, branch)
        return x.relu_()


class ResNet:
    def __init__(self, weights: Weights, config: ModelConfig, dtype: torch.dtype) -> None:
        self.dtype = dtype
        # The first layer amplifies the rounding of flat areas, such as a drawing's paper.
        self.entry = Conv(weights, "conv1", "bn1", torch.float32, stride=2)
        self.stem = [Conv(weights, f"conv{index}", f"bn{index}", dtype) for index in (2, 3)]
        self.blocks = [
            _Bottleneck(under(weights, f"layer{stage}.{index}."), stage > 1 and index == 0, dtype)
            for stage, depth in enumerate(
                cast(Sequence[int], config["vision_cfg"]["layers"]), start=1
            )
            for index in range(depth)
        ]
        # The attention pool's scores are large, so it stays in float32 at every precision.
        pool = under(weights, "attnpool.")
        self.positions = pool["positional_embedding"].float()
        query, key, value, self.projection = (
            Dense(pool[f"{name}_proj.weight"], pool[f"{name}_proj.bias"], torch.float32)
            for name in "qkvc"
        )
        heads = self.positions.shape[1] // config["vision_cfg"].get("head_width", 64)
        self.attention = OneQueryAttention(query, key, value, heads)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Embed (n, height, width, 3) normalised pixels."""
        return self.pool(self.tokens(pixels))

    def convert(self, make: Callable[[Conv], Convolution], spared: Collection[str]) -> None:
        """Replace each convolution in order, except the stem's and the first block's `spared`."""
        for index, block in enumerate(self.blocks):
            roles = [role for role in block.convs if index or role not in spared]
            block.layers |= {role: make(block.convs[role]) for role in roles}

    def tokens(self, pixels: Tensor) -> Tensor:
        """The feature map's mean and its cells, as they enter the attention pool."""
        x = self.entry(pixels).to(self.dtype).relu_()
        for conv in self.stem:
            x = conv(x).relu_()
        x = _halve(x)
        for block in self.blocks:
            x = block(x)
        cells = x.flatten(1, 2).float()
        return torch.cat([cells.mean(dim=1, keepdim=True), cells], dim=1) + self.positions

    def pool(self, tokens: Tensor) -> Tensor:
        return self.projection(self.attention(tokens[:, 0], tokens))

    def cells(self, tokens: Tensor) -> Tensor:
        """An embedding of each cell by itself: (n, cells, d)."""
        return self._cell_projection(tokens[:, 1:])

    def pool_part(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """Run the attention pool again, as if the image had only its weighted cells."""
        cells, shares = tokens[:, 1:], weights / weights.sum(dim=1, keepdim=True)
        mean = (shares[:, None] @ cells)[:, 0] - shares @ self.positions[1:] + self.positions[0]
        prior = F.pad(weights / weights.amax(dim=1, keepdim=True), (1, 0), value=1)
        return self.projection(self.attention(mean, torch.cat([mean[:, None], cells], 1), prior))

    @cached_property
    def _cell_projection(self) -> Dense:
        value = self.attention.value
        bias = self.projection(value.bias[None])[0]
        return Dense(self.projection.weight @ value.weight, bias, torch.float32)
