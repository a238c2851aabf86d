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
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.image_job import Outcomes
from clipdebias.encoding.sources import BadImageError, Picture
from clipdebias.encoding.towers.loading import Model

Faults = list[BadImageError | None]  # one for each picture


class ImageRunner:
    def __init__(self, models: Sequence[Model], precision: str, calibration: Shelf) -> None:
        with hardware.inference(models[0].device):
            self.towers = [DeviceTower(model, precision, calibration) for model in models]
        self.family, self.precision = models[0].checkpoint.family, precision
        self.gpus = sum(tower.device.type == "cuda" for tower in self.towers)

    def run(
        self,
        pictures: Sequence[Picture],
        preprocessing: Preprocessing,
        batch_size: int | None,
        prompts: np.ndarray | None,
    ) -> Outcomes:
        viewer, batch_size = self._viewer(preprocessing), batch_size or self.towers[0].batch_size
        with thread_pool() as pool:
            decoding = (self._decode(batch, viewer, pool) for batch in chunks(pictures, batch_size))
            decoded = ahead(decoding, 1 + self.gpus + thread_count() // batch_size)
            # Each GPU has a batch queued while the oldest is awaited.
            for faults, wait in ahead(self._dispatch(decoded, prompts), self.gpus):
                vectors = wait()
                if not np.isfinite(vectors).all():
                    raise ValueError("the model overflowed; try precision='exact'")
                yield from (fault or vector for fault, vector in zip(faults, vectors, strict=True))

    def _viewer(self, preprocessing: Preprocessing) -> Viewer:
        """The fastest reading of pictures that holds the precision level.

        CLIP, and above all its ResNet, notices pixels that are a single level off.
        """
        if self.precision == "exact":
            return Viewer(preprocessing)
        if self.precision == "fast":
            oversampling = 2 if self.family == "vit" else 4
            return Viewer(preprocessing, oversampling, simd_above=0, skips_pillow=True)
        if self.towers[0].device.type == "cpu":  # a small picture is too quick to approximate
            return Viewer(preprocessing, simd_above=1e6)
        return Viewer(preprocessing, simd_above=0, skips_pillow=True)

    def _decode(
        self, batch: Sequence[Picture], viewer: Viewer, pool: ThreadPoolExecutor
    ) -> tuple[Tensor, list[Future[Faults]]]:
        shape = len(batch), viewer.preprocessing.height, viewer.preprocessing.width, 3
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self.gpus > 0)

        slots = pixels.numpy()

        def fill(rows: Sequence[int]) -> Faults:
            faults: Faults = [None] * len(rows)
            for index, row in enumerate(rows):
                try:
                    slots[row] = batch[row].pixels(viewer)
                except BadImageError as fault:
                    slots[row], faults[index] = 0, fault
            return faults

        shares = chunks(range(len(batch)), max(1, len(batch) // thread_count()))
        return pixels, [pool.submit(fill, rows) for rows in shares]

    def _dispatch(
        self, decoded: Iterator[tuple[Tensor, list[Future[Faults]]]], prompts: np.ndarray | None
    ) -> Iterator[tuple[Faults, Callable[[], np.ndarray]]]:
        lanes = [
            (tower, None if prompts is None else torch.tensor(prompts, device=tower.device))
            for tower in self.towers
        ]
        for (tower, its_prompts), (pixels, jobs) in zip(cycle(lanes), decoded):
            faults = [fault for job in jobs for fault in job.result()]
            yield faults, tower.start(pixels, its_prompts)
