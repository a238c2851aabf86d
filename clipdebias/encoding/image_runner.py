"""Pictures to vectors: decoding on threads while one or more devices run the tower."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias.encoding import hardware
from clipdebias.encoding.prefetch import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding.sources import BadImageError, Picture
from clipdebias.encoding.towers import int8
from clipdebias.encoding.towers.loading import Model
from clipdebias.encoding.towers.vit import ViT

# Calls a function for a named vector, unless the cache has that vector.
Memo = Callable[[str, Callable[[], np.ndarray]], np.ndarray]

# Decoded pixels kept across for each one that the model sees; see `model_view`.
_OVERSAMPLING = {"exact": None, "auto": 3.0, "fast": 1.5}
_CPU_TOKENS = 1600  # per batch: enough for full-speed multiplies, few enough to stay in cache


class DeviceTower:
    """An image tower on one device, from bytes to unit vectors."""

    def __init__(self, model: Model, precision: str, memo: Memo) -> None:
        self.device = model.device
        preprocessing = model.checkpoint.preprocessing
        mean, std = (
            torch.tensor(v, device=self.device) for v in (preprocessing.mean, preprocessing.std)
        )
        self.gain, self.shift = 1 / (255 * std), -mean / std

        on_cpu = self.device.type == "cpu"
        in_8_bits = precision == "fast" and on_cpu and model.is_vit and hardware.has_int8()
        dtype = torch.float32
        if precision != "exact" and not on_cpu:
            dtype = torch.float16
        elif precision != "exact" and not in_8_bits and model.is_vit and hardware.has_bfloat16():
            dtype = torch.bfloat16
        self.tower = tower = model.image_tower(dtype)

        if in_8_bits and isinstance(tower, ViT):

            def calibrate() -> np.ndarray:
                from clipdebias.encoding.towers.calibration import calibration_pictures

                pictures = calibration_pictures(preprocessing.width, preprocessing.height)
                return int8.calibrate(tower, self._normalised(torch.from_numpy(pictures)))

            int8.quantize(tower, memo("calibration", calibrate))

        if not on_cpu:
            self.batch_size = 64
        else:
            self.batch_size = (
                max(1, _CPU_TOKENS // len(tower.positions)) if isinstance(tower, ViT) else 8
            )
        self._most_rows: int | None = None

    def start(self, pixels: Tensor) -> Callable[[], np.ndarray]:
        """Queue (n, height, width, 3) bytes on the device; the function returned waits."""
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            vectors = F.normalize(self._within_memory(pixels).float(), dim=1)
            if not vectors.is_cuda:
                return vectors.cpu().numpy
            copy = vectors.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(vectors.device).record_event()

        def wait() -> np.ndarray:
            copied.synchronize()
            return copy.numpy().copy()  # hands the pinned buffer back

        return wait

    def _within_memory(self, pixels: Tensor) -> Tensor:
        while True:
            rows = min(len(pixels), self._most_rows or len(pixels))
            try:
                return torch.cat(
                    [self.tower(self._normalised(part)) for part in pixels.split(rows)]
                )
            except torch.OutOfMemoryError:
                if rows == 1:
                    raise
                self._most_rows = rows // 2

    def _normalised(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.device, non_blocking=True).float().mul_(self.gain).add_(self.shift)


class ImageRunner:
    def __init__(
        self, models: Sequence[Model], precision: str, batch_size: int | None, memo: Memo
    ) -> None:
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            self.towers = [DeviceTower(model, precision, memo) for model in models]
        self.batch_size = batch_size or self.towers[0].batch_size
        self.preprocessing = models[0].checkpoint.preprocessing
        self.oversampling = _OVERSAMPLING[precision]

    def run(
        self, pictures: Sequence[Picture]
    ) -> Generator[tuple[Picture, np.ndarray | BadImageError]]:
        """Each picture, in order, with its vector or the reason that it has none."""
        with thread_pool() as pool:
            decoding = (self._decode(batch, pool) for batch in chunks(pictures, self.batch_size))
            decoded = ahead(decoding, 1 + thread_count() // self.batch_size)
            for batch, faults, wait in ahead(self._dispatch(decoded), self._in_flight):
                for picture, fault, vector in zip(batch, faults, wait(), strict=True):
                    yield picture, fault or vector

    @property
    def _in_flight(self) -> int:
        return sum(tower.device.type == "cuda" for tower in self.towers)

    def _decode(
        self, batch: Sequence[Picture], pool: ThreadPoolExecutor
    ) -> tuple[Sequence[Picture], Tensor, list[Future]]:
        shape = len(batch), self.preprocessing.height, self.preprocessing.width, 3
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self._in_flight > 0)

        def fill(picture: Picture, slot: np.ndarray) -> BadImageError | None:
            try:
                slot[:] = picture.pixels(self.preprocessing, self.oversampling)
            except BadImageError as fault:
                return fault
            return None

        slots = zip(batch, pixels.numpy(), strict=True)
        return batch, pixels, [pool.submit(fill, picture, slot) for picture, slot in slots]

    def _dispatch(
        self, decoded: Iterator[tuple[Sequence[Picture], Tensor, list[Future]]]
    ) -> Iterator[tuple[Sequence[Picture], list[BadImageError | None], Callable[[], np.ndarray]]]:
        for tower, (batch, pixels, jobs) in zip(cycle(self.towers), decoded):
            faults = [job.result() for job in jobs]
            yield batch, faults, tower.start(pixels)
