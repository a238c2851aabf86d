"""8-bit matrix multiplies and convolutions on x86, through oneDNN.

Inputs are evened out channel by channel with calibrated constants (as in SmoothQuant), and then
rounded over a range of their own, so that a vector depends on no other image.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding import hardware
from clipdebias.encoding.towers.layers import Dense
from clipdebias.encoding.towers.resnet import Conv

_SMOOTHING = 0.45  # how much of the activations' uneven range moves into the weights
_AS_FLOATS = 1.0, 0, torch.float32, "none", (), ""  # oneDNN's output: no scale or activation


class _Rounded:
    """A kernel in 8 bits, for inputs that are multiplied by `gain`. It keeps an image's size."""

    def __init__(self, kernel: Tensor, centre: Tensor, spread: Tensor, floor: float) -> None:
        rows = kernel.float().flatten(2).mT
        reach = rows.square().mean(dim=(0, 1)).sqrt()
        # A channel that was silent in calibration must not be amplified without limit.
        reach, spread = (sizes + floor * sizes.median() + 1e-12 for sizes in (reach, spread))
        self.gain = reach ** (1 - _SMOOTHING) / spread**_SMOOTHING
        rows = rows / self.gain
        # Without VNNI, the products of two neighbouring weights are summed in 16 bits. Bounding
        # each pair's sum avoids that overflow, and keeps more digits than 7-bit weights would.
        pairs = F.pad(rows, (0, len(spread) % 2)).unflatten(2, (-1, 2)).sum(dim=3)
        bound = torch.maximum(rows.abs().amax(dim=(1, 2)), pairs.abs_().amax(dim=(1, 2)))
        steps = bound.clamp_min(1e-12) / 127
        levels = rows.div_(steps[:, None, None]).round_()
        self.sums = levels.sum(dim=(1, 2)) * steps
        self.centre_output = levels.sum(dim=1) @ (centre * self.gain) * steps
        self.kernel = levels.mT.reshape(kernel.shape).to(torch.int8).contiguous()
        self.steps, self.zeros = steps, torch.zeros(len(steps), dtype=torch.long)
        # On plain AVX2, a convolution is a tenth faster than the same matrix multiply. On later
        # CPUs it is not, and its kernel's layout depends on the input's shape and on the threads.
        # oneDNN rearranges a wrong layout in every call, which can take 15 times the multiply.
        self.is_matrix = kernel.shape[-1] == 1 and not hardware.has_plain_avx2()
        if self.is_matrix:
            self.kernel = torch.ops.onednn.qlinear_prepack(self.kernel.flatten(1), None)

    def __call__(self, levels: Tensor) -> Tensor:
        """From (n, height, width, inputs) bytes to (n, height, width, outputs) floats."""
        ops, kernel, scales = torch.ops.onednn, self.kernel, (self.steps, self.zeros)
        if self.is_matrix:
            return ops.qlinear_pointwise(levels, 1.0, 0, kernel, *scales, None, *_AS_FLOATS)
        levels = levels.permute(0, 3, 1, 2)
        geometry = [1, 1], [kernel.shape[-1] // 2] * 2, [1, 1], 1
        if not kernel.is_mkldnn:  # it is laid out once the input's shape is known
            self.kernel = kernel = ops.qconv_prepack(
                kernel, self.steps, 1.0, 0, *geometry, levels.shape
            )
        product = ops.qconv_pointwise(levels, 1.0, 0, kernel, *scales, None, *geometry, *_AS_FLOATS)
        return product.permute(0, 2, 3, 1)


class Int8Dense:
    """A `Projection` over (n, length, width) tokens, class token first. It overwrites its input.

    Each token is centred, and has its own range. The class token's errors reach the embedding
    directly, where the patches' are averaged by attention, so it has its own centre and 16 bits.
    """

    def __init__(self, dense: Dense, centre: Tensor, spread: Tensor, class_centre: Tensor) -> None:
        weight = dense.weight.float()
        self.rounded = _Rounded(weight[..., None, None], centre, spread, floor=0.1)
        self.shift = -centre * self.rounded.gain
        self.class_shift = centre - class_centre
        self.bias = dense.bias.float()
        self.centre_output = weight @ centre
        self.class_output = weight @ -self.class_shift

    @staticmethod
    def statistics(x: Tensor) -> list[Tensor]:
        """What it must be told of its inputs."""
        class_tokens, patches = x[:, 0], x[:, 1:].flatten(0, 1)
        centre = patches.mean(dim=0)
        spread = torch.maximum(_spread(patches - centre), class_tokens.std(dim=0))
        return [centre, spread, class_tokens.mean(dim=0)]

    def __call__(self, x: Tensor, gain: float = 1.0) -> Tensor:
        y, step, low = self._multiply(x)
        torch.addcmul((self.centre_output + self.bias) * gain, y, step * gain, out=y)
        return self._add_offsets(y, low, gain)

    def add_to(self, stream: Tensor, x: Tensor, gain: float = 1.0) -> None:
        product, step, low = self._multiply(x)
        stream.addcmul_(product, step * gain).add_(self.centre_output * gain + self.bias)
        self._add_offsets(stream, low, gain)

    def _multiply(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The product with each token's 0-255 levels, and the step and lowest value of these."""
        count, length, width = x.shape
        x[:, 0] += self.class_shift
        torch.addcmul(self.shift, x, self.rounded.gain, out=x)
        low = x.amin(dim=2, keepdim=True)
        step = (x.amax(dim=2, keepdim=True) - low).div_(255).clamp_min_(1e-12)
        x.sub_(low - step / 2).mul_(1 / step)

        # One more row for each image holds what rounding takes from its class token.
        levels = torch.empty(count * (length + 1), width, dtype=torch.uint8)
        _round_down(x, levels[:-count].view_as(x))
        levels[-count:] = x[:, 0].frac().mul_(256)
        rows = self.rounded(levels.view(count, length + 1, 1, width)).flatten(0, 2)
        product = rows[:-count].view(count, length, -1)
        product[:, 0] += (rows[-count:] - 127.5 * self.rounded.sums) / 256
        return product, step, low

    def _add_offsets(self, y: Tensor, low: Tensor, gain: float) -> Tensor:
        y.addcmul_(low, self.rounded.sums * gain)
        y[:, 0] += self.class_output * gain
        return y


class Int8Conv:
    """A `Convolution`, with a stride of 1, of inputs that are never negative.

    Each cell has its own range, unless the kernel spans several, when each image has.
    """

    def __init__(self, conv: Conv, centre: Tensor, spread: Tensor) -> None:
        # The floor is high, as many channels answer only to rare patterns.
        self.rounded = _Rounded(conv.kernel, centre, spread, floor=1)
        self.is_pointwise = conv.kernel.shape[-1] == 1
        self.halves = torch.full_like(centre, 0.5)  # with a scalar, `addcmul` is not vectorised
        # The bias makes up for what rounding the kernel does to an average input.
        self.bias = conv.bias + conv.kernel.sum(dim=(2, 3)) @ centre - self.rounded.centre_output

    @staticmethod
    def statistics(x: Tensor) -> list[Tensor]:
        """What it must be told of its inputs."""
        cells = x.flatten(0, 2)
        return [cells.mean(dim=0), _spread(cells)]

    def __call__(self, x: Tensor) -> Tensor:
        y, step = self._convolve(x)
        return torch.addcmul(self.bias, y, step, out=y)

    def add_to(self, total: Tensor, x: Tensor) -> None:
        total.addcmul_(*self._convolve(x)).add_(self.bias)

    def _convolve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x * self.rounded.gain
        top = x.amax(dim=3 if self.is_pointwise else (1, 2, 3), keepdim=True)
        step = top.div_(255).clamp_min_(1e-12)
        torch.addcmul(self.halves, x, 1 / step, out=x)
        _round_down(x, levels := torch.empty(x.shape, dtype=torch.uint8))
        return self.rounded(levels), step


@np.errstate(invalid="ignore")  # an overflow shows in the steps too, and is reported from there
def _round_down(x: Tensor, levels: Tensor) -> None:
    """NumPy makes bytes from floats more than twice as fast as torch."""
    np.copyto(levels.numpy(), x.numpy(), casting="unsafe")


def _spread(rows: Tensor) -> Tensor:
    """The fourth moment heeds outliers, and is steadier than the maximum on a small sample."""
    return rows.square().square_().mean(dim=0) ** 0.25
