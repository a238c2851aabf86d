"""An image tower on one device, in the arithmetic that suits the device and the precision."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding import hardware
from clipdebias.encoding.cache import Shelf
from clipdebias.encoding.replay import Replay
from clipdebias.encoding.towers import quantizing
from clipdebias.encoding.towers.loading import Model
from clipdebias.encoding.towers.resnet import ResNet
from clipdebias.encoding.towers.separation import Separable, separate
from clipdebias.encoding.towers.vit import ViT

_CPU_TOKENS = 1600  # per batch: enough for full-speed multiplies, few enough to stay in cache


class DeviceTower:
    """From (n, height, width, 3) bytes to unit vectors."""

    def __init__(self, model: Model, precision: str, calibration: Shelf) -> None:
        self.device = model.device
        self.preprocessing = model.checkpoint.preprocessing
        mean = torch.tensor(self.preprocessing.mean, device=self.device)
        std = torch.tensor(self.preprocessing.std, device=self.device)
        # Three values at a time are too few to vectorise, so these span a row of pixels.
        row = self.preprocessing.width, 1
        self.gain, self.shift = (1 / (255 * std)).repeat(row), (-mean / std).repeat(row)

        dtype = hardware.choose_arithmetic(self.device, model.checkpoint.family, precision)
        self.tower = tower = model.image_tower(torch.float32 if dtype == torch.int8 else dtype)
        if dtype == torch.int8 and isinstance(tower, ViT | ResNet):
            quantizing.quantize(tower, calibration.memo(lambda: self._calibrate(tower)))

        self.batch_size = 64
        if self.device.type == "cpu":
            tokens = len(tower.positions) if isinstance(tower, ViT) else 400
            tokens *= 2 if dtype == torch.int8 else 1  # which makes many more passes over them
            self.batch_size = 2 * max(1, _CPU_TOKENS // (2 * tokens))
        self._most_rows: int | None = None  # learnt by running out of memory
        self._replay = None
        if self.device.type == "cuda" and model.checkpoint.family:
            self._replay = Replay(lambda pixels: self._forward(pixels, None), self.device)

    def start(self, pixels: Tensor, prompts: Tensor | None) -> Callable[[], np.ndarray]:
        """Queue a batch on the device; the function returned waits for its vectors.

        With `prompts`, the vectors are those of `separate`.
        """
        with hardware.inference(self.device):
            vectors = self._replay(pixels) if self._replay and prompts is None else None
            if vectors is None:
                vectors = self._within_memory(pixels, prompts)
            if not vectors.is_cuda:
                return vectors.cpu().numpy
            copy = vectors.to("cpu", non_blocking=True)
            copied = torch.cuda.current_stream(vectors.device).record_event()

        def wait() -> np.ndarray:
            copied.synchronize()
            return copy.numpy().copy()  # hands the pinned buffer back

        return wait

    def _within_memory(self, pixels: Tensor, prompts: Tensor | None) -> Tensor:
        while True:
            rows = min(len(pixels), self._most_rows or len(pixels))
            try:
                return torch.cat([self._forward(part, prompts) for part in pixels.split(rows)])
            except RuntimeError as error:
                if not hardware.is_out_of_memory(error):
                    raise
                if rows == 1:
                    raise MemoryError(f"{self.device} has no memory left for one image") from error
                self._most_rows = rows // 2

    def _forward(self, pixels: Tensor, prompts: Tensor | None) -> Tensor:
        if prompts is not None and isinstance(self.tower, Separable):
            return separate(self.tower, self._normalised(pixels), prompts)
        return F.normalize(self.tower(self._normalised(pixels)).float(), dim=1)

    def _normalised(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.device, non_blocking=True).float().mul_(self.gain).add_(self.shift)

    def _calibrate(self, tower: ViT | ResNet) -> np.ndarray:
        from clipdebias.encoding.towers.calibration import calibration_pictures

        pictures = calibration_pictures(self.preprocessing.width, self.preprocessing.height)
        return quantizing.calibrate(tower, self._normalised(torch.from_numpy(pictures)))
