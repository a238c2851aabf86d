"""8-bit matrix multiplies for the ViT on x86, through oneDNN."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding.towers.layers import Dense
from clipdebias.encoding.towers.vit import ViT

_SMOOTHING = 0.45  # how much of the activations' uneven range moves into the weights
_FIRST_BLOCK = 1  # block 0 sees raw pixels, which in some pictures lie far from any calibration


class Int8Dense:
    """A `Projection` over (n, length, width) tokens, class token first. It overwrites its input.

    Inputs are centred and evened out channel by channel with calibrated constants (as in
    SmoothQuant), then each token is rounded over its own range, so it depends on no other image.
    The class token's errors reach the embedding directly, where the patches' are averaged by
    attention, so it has a centre of its own and 16 bits.
    """

    def __init__(self, dense: Dense, centre: Tensor, spread: Tensor, class_centre: Tensor) -> None:
        weight = dense.weight.float()
        reach = weight.square().mean(dim=0).sqrt()
        even = _floored(spread) ** _SMOOTHING / _floored(reach) ** (1 - _SMOOTHING)
        self.gain, self.shift = 1 / even, -centre / even
        self.class_shift = centre - class_centre
        self.bias = dense.bias.float()
        self.centre_output = weight @ centre
        self.class_output = weight @ -self.class_shift
        weight = weight * even

        # Without VNNI, the products of two neighbouring weights are summed in 16 bits. Bounding
        # each pair's sum avoids that overflow, and keeps more digits than 7-bit weights would.
        pairs = F.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2)).sum(dim=2)
        bound = torch.maximum(weight.abs().amax(dim=1), pairs.abs_().amax(dim=1))
        self.steps = bound.clamp_min(1e-12) / 127
        levels = weight.div_(self.steps[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(len(levels), dtype=torch.long)
        self.sums = levels.sum(dim=1) * self.steps

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        product, step, low = self._multiply(x)
        y = product.mul_(step * gain)
        self._add_offsets(y, low, gain, self.bias * gain)
        return y

    def add_to(self, stream: Tensor, x: Tensor, gain: float = 1.0) -> None:
        product, step, low = self._multiply(x)
        self._add_offsets(stream.addcmul_(product, step * gain), low, gain, self.bias)

    def _multiply(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The product with each token's 0-255 levels, and the step and lowest value of these."""
        count, length, width = x.shape
        x[:, 0] += self.class_shift
        x.mul_(self.gain).add_(self.shift)
        low = x.amin(dim=2, keepdim=True)
        step = (x.amax(dim=2, keepdim=True) - low).div_(255).clamp_min_(1e-12)
        x.sub_(low - step / 2).mul_(1 / step)

        # One more row for each image holds what rounding takes from its class token.
        levels = torch.empty(count * (length + 1), width, dtype=torch.uint8)
        levels[:-count].view_as(x).copy_(x)
        levels[-count:] = x[:, 0].frac().mul_(256)
        rows = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.steps, self.zeros, None,
            1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        product = rows[:-count].view(count, length, -1)
        product[:, 0] += (rows[-count:] - 127.5 * self.sums) / 256
        return product, step, low

    def _add_offsets(self, y: Tensor, low: Tensor, gain: float, bias: Tensor) -> None:
        y.addcmul_(low, self.sums * gain).add_(self.centre_output * gain + bias)
        y[:, 0] += self.class_output * gain


class _Observer:
    """A `Projection` that notes, for each channel of its input, what `Int8Dense` needs."""

    def __init__(self, dense: Dense, notes: list[Tensor]) -> None:
        self.dense, self.notes = dense, notes

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        self._note(x)
        return self.dense(x, gain)

    def add_to(self, stream: Tensor, x: Tensor, gain: float = 1.0) -> None:
        self._note(x)
        self.dense.add_to(stream, x, gain)

    def _note(self, x: Tensor) -> None:
        class_tokens, patches = x[:, 0], x[:, 1:].flatten(0, 1)
        centre = patches.mean(dim=0)
        # The fourth moment heeds outliers, and is steadier than the maximum on a small sample.
        spread = (patches - centre).square_().square_().mean(dim=0) ** 0.25
        spread = torch.maximum(spread, class_tokens.std(dim=0))
        self.notes += [centre, spread, class_tokens.mean(dim=0)]


def calibrate(tower: ViT, pixels: Tensor) -> np.ndarray:
    """The statistics that `quantize` needs, as one flat vector."""
    notes = [torch.empty(0)]  # which is all there is for a tower of two blocks
    tower.transformer.convert(lambda dense: _Observer(dense, notes), _FIRST_BLOCK)
    tower(pixels)
    return torch.cat(notes).numpy()


def quantize(tower: ViT, statistics: np.ndarray) -> None:
    """Switch all but the first and last blocks to 8 bits."""
    rest = torch.tensor(statistics)

    def in_8_bits(dense: Dense) -> Int8Dense:
        nonlocal rest
        mine, rest = rest.tensor_split([3 * dense.weight.shape[1]])
        return Int8Dense(dense, *mine.view(3, -1))

    tower.transformer.convert(in_8_bits, _FIRST_BLOCK)


def _floored(sizes: Tensor) -> Tensor:
    """Keep a channel that was silent in calibration from being amplified without limit."""
    return sizes + 0.1 * sizes.median() + 1e-12
