"""Pictures to vectors: decoding on threads while one or more devices run the tower."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from clipdebias._utils.threads import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding import hardware
from clipdebias.encoding.cache import Shelf
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.device_tower import DeviceTower
from clipdebias.encoding.image_job import Outcomes
from clipdebias.encoding.sources import BadImageError, Picture
from clipdebias.encoding.towers.loading import Model


def _choose_viewer(model: Model, precision: str) -> Viewer:
    """The fastest reading of pictures that holds the precision level.

    CLIP, and above all its ResNet, notices pixels that are a single level off.
    """
    preprocessing = model.checkpoint.preprocessing
    if precision == "exact":
        return Viewer(preprocessing)
    if precision == "fast":
        oversampling = 2 if model.checkpoint.family == "vit" else 4
        return Viewer(preprocessing, oversampling, simd_above=0, skips_pillow=True)
    if model.device.type == "cpu":  # where resizing a small picture is too quick to approximate
        return Viewer(preprocessing, simd_above=1e6)
    return Viewer(preprocessing, simd_above=0, skips_pillow=True)


class ImageRunner:
    def __init__(
        self, models: Sequence[Model], precision: str, batch_size: int | None, calibration: Shelf
    ) -> None:
        with hardware.inference(models[0].device):
            self.towers = [DeviceTower(model, precision, calibration) for model in models]
        self.batch_size = batch_size or self.towers[0].batch_size
        self.preprocessing = models[0].checkpoint.preprocessing
        self.viewer = _choose_viewer(models[0], precision)
        self.gpus = sum(tower.device.type == "cuda" for tower in self.towers)

    def run(self, pictures: Sequence[Picture], prompts: np.ndarray | None) -> Outcomes:
        with thread_pool() as pool:
            decoding = (self._decode(batch, pool) for batch in chunks(pictures, self.batch_size))
            decoded = ahead(decoding, 1 + self.gpus + thread_count() // self.batch_size)
            # Each GPU has a batch queued while the oldest is awaited.
            for faults, wait in ahead(self._dispatch(decoded, prompts), self.gpus):
                vectors = wait()
                if not np.isfinite(vectors).all():
                    raise ValueError("the model overflowed; try precision='exact'")
                yield from (fault or vector for fault, vector in zip(faults, vectors, strict=True))

    def _decode(
        self, batch: Sequence[Picture], pool: ThreadPoolExecutor
    ) -> tuple[Tensor, list[Future]]:
        shape = len(batch), self.preprocessing.height, self.preprocessing.width, 3
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self.gpus > 0)

        slots = pixels.numpy()

        def fill(rows: Sequence[int]) -> list[BadImageError | None]:
            faults: list[BadImageError | None] = [None] * len(rows)
            for index, row in enumerate(rows):
                try:
                    slots[row] = batch[row].pixels(self.viewer)
                except BadImageError as fault:
                    slots[row], faults[index] = 0, fault
            return faults

        shares = chunks(range(len(batch)), max(1, len(batch) // thread_count()))
        return pixels, [pool.submit(fill, rows) for rows in shares]

    def _dispatch(
        self, decoded: Iterator[tuple[Tensor, list[Future]]], prompts: np.ndarray | None
    ) -> Iterator[tuple[list[BadImageError | None], Callable[[], np.ndarray]]]:
        lanes = [
            (tower, None if prompts is None else torch.tensor(prompts, device=tower.device))
            for tower in self.towers
        ]
        for (tower, its_prompts), (pixels, jobs) in zip(cycle(lanes), decoded):
            faults = [fault for job in jobs for fault in job.result()]
            yield faults, tower.start(pixels, its_prompts)
