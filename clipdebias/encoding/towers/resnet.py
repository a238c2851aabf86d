"""CLIP's modified ResNet, with BatchNorm folded in and channels last throughout."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.towers.layers import Dense, OneQueryAttention, Weights, under


def is_plain_resnet(vision: dict[str, Any]) -> bool:
    """Whether a configuration asks for nothing that `ResNet` leaves out."""
    known = {"image_size", "layers", "width", "head_width", "patch_size"}
    return vision.keys() <= known and isinstance(vision.get("layers"), list | tuple)


def _fold(weights: Weights, conv: str, norm: str) -> tuple[Tensor, Tensor]:
    """The kernel and bias of a convolution followed by BatchNorm."""
    batch_norm = {name: w.float() for name, w in under(weights, f"{norm}.").items()}
    gain = batch_norm["weight"] * (batch_norm["running_var"] + 1e-5).rsqrt()
    kernel = weights[f"{conv}.weight"] * gain.view(-1, 1, 1, 1)
    return kernel, batch_norm["bias"] - gain * batch_norm["running_mean"]


def _pointwise(weights: Weights, conv: str, norm: str, dtype: torch.dtype) -> Dense:
    kernel, bias = _fold(weights, conv, norm)
    return Dense(kernel.flatten(1), bias, dtype)


def _halve(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


class _Conv:
    """A 3x3 convolution, BatchNorm and ReLU."""

    def __init__(self, weights: Weights, index: int, dtype: torch.dtype, stride: int = 1) -> None:
        self.stride = [stride, stride]
        self.norm = None
        if dtype == torch.float32:
            kernel, self.bias = _fold(weights, f"conv{index}", f"bn{index}")
        else:
            # Rounding folded kernels to half precision would be most of this tower's error.
            kernel = weights[f"conv{index}.weight"]
            names = "running_mean", "running_var", "weight", "bias"
            self.norm = [weights[f"bn{index}.{name}"].float() for name in names]
        self.kernel = kernel.to(dtype).contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor) -> Tensor:
        x, ones = x.permute(0, 3, 1, 2), [1, 1]
        if self.norm:
            mean, variance, gain, bias = self.norm
            y = F.conv2d(x, self.kernel, None, self.stride, padding=ones)
            y = F.batch_norm(y, mean, variance, gain, bias)
        elif x.is_cuda:
            # cuDNN would round to TF32, and the usual switch for that is process-wide.
            y = torch.cudnn_convolution(
                x, self.kernel, ones, self.stride, ones, 1, False, False, allow_tf32=False
            ).add_(self.bias.view(-1, 1, 1))
        else:
            y = F.conv2d(x, self.kernel, self.bias, self.stride, padding=ones)
        return y.relu_().permute(0, 2, 3, 1)


class _Bottleneck:
    def __init__(self, weights: Weights, halves: bool, dtype: torch.dtype) -> None:
        self.halves = halves
        self.narrow = _pointwise(weights, "conv1", "bn1", dtype)
        self.conv = _Conv(weights, 2, dtype)
        self.widen = _pointwise(weights, "conv3", "bn3", dtype)
        self.shortcut = None
        if "downsample.0.weight" in weights:
            self.shortcut = _pointwise(weights, "downsample.0", "downsample.1", dtype)

    def __call__(self, x: Tensor) -> Tensor:
        """Overwrites `x`."""
        branch = self.conv(self.narrow(x).relu_())
        if self.halves:
            branch, x = _halve(branch), _halve(x)
        if self.shortcut:
            x = self.shortcut(x)
        self.widen.add_to(x, branch)
        return x.relu_()


class ResNet:
    def __init__(self, weights: Weights, config: dict[str, Any], dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.stem = [
            _Conv(weights, 1, dtype, 2),
            _Conv(weights, 2, dtype),
            _Conv(weights, 3, dtype),
        ]
        self.blocks = [
            _Bottleneck(under(weights, f"layer{stage}.{index}."), stage > 1 and index == 0, dtype)
            for stage, depth in enumerate(config["vision_cfg"]["layers"], start=1)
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
        x = pixels.to(self.dtype)
        for conv in self.stem:
            x = conv(x)
        x = _halve(x)
        for block in self.blocks:
            x = block(x)
        cells = x.flatten(1, 2).float()
        tokens = torch.cat([cells.mean(dim=1, keepdim=True), cells], dim=1) + self.positions
        return self.projection(self.attention(tokens[:, 0], tokens))
