"""Running a forward pass on CUDA as one recorded graph."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

_BATCHES_BEFORE_RECORDING = 4  # so that a small job never pays for it
_FEWEST_ROWS = 16


class Replay:
    """Launches a whole tower at once.

    Launched one by one, each of its hundreds of kernels would queue for the GIL behind the
    decoding threads.
    """

    def __init__(self, forward: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self.forward, self.device = forward, device
        self.graph: torch.cuda.CUDAGraph | None = None
        self.batches = 0

    def takes(self, pixels: Tensor) -> bool:
        """Count this batch, record the graph once that is due, and say if it can run the batch."""
        if len(pixels) < _FEWEST_ROWS:
            return False
        self.batches += 1
        if self.batches == _BATCHES_BEFORE_RECORDING:
            with suppress(torch.OutOfMemoryError):
                self._record(pixels)
        elif self.graph and len(pixels) > len(self.input):  # it was recorded on a short batch
            self.graph, self.batches = None, 0
        return self.graph is not None

    def __call__(self, pixels: Tensor) -> Tensor:
        """The result is overwritten by the next call."""
        assert self.graph
        self.input[: len(pixels)].copy_(pixels, non_blocking=True)
        with torch.cuda.device(self.device):
            self.graph.replay()
        return self.output[: len(pixels)]

    def _record(self, pixels: Tensor) -> None:
        self.input = pixels.to(self.device)
        self.forward(self.input)  # the libraries' first-use setup cannot be recorded
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self.output = self.forward(self.input)
        self.graph = graph
