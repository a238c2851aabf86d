"""Running a forward pass on CUDA as one recorded graph."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

_BATCHES_BEFORE_RECORDING = 4  # so that a small job never pays for it
_FEWEST_ROWS = 16

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Graph:
    """A recorded pass. Each launch reads the same `input` and overwrites the same `output`."""

    input: Tensor
    output: Tensor
    launch: Callable[[], None]


def record(forward: Forward, pixels: Tensor, device: torch.device) -> Graph:
    pixels = pixels.to(device)
    forward(pixels)  # the libraries' first-use setup cannot be recorded
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        output = forward(pixels)
    return Graph(pixels, output, graph.replay)


class Replay:
    """Launches a whole tower at once. Threads may share it, within `hardware.inference`.

    Launched one by one, each of its hundreds of kernels would queue for the GIL behind the
    decoding threads.
    """

    def __init__(self, forward: Forward, device: torch.device) -> None:
        self.forward, self.device = forward, device
        self.graph: Graph | None = None
        self.batches = 0
        self._in_use = threading.Lock()

    def __call__(self, pixels: Tensor) -> Tensor | None:
        """The batch's vectors, or None if there is no graph that can run it."""
        if len(pixels) < _FEWEST_ROWS:
            return None
        # The graph's buffers are one batch's from the copy in to the copy out. The device keeps
        # the order in which these are queued, as every thread uses the same stream.
        with self._in_use:
            if (graph := self._graph_for(pixels)) is None:
                return None
            graph.input[: len(pixels)].copy_(pixels, non_blocking=True)
            graph.launch()
            return graph.output[: len(pixels)].clone()

    def _graph_for(self, pixels: Tensor) -> Graph | None:
        self.batches += 1
        if self.batches == _BATCHES_BEFORE_RECORDING:
            with suppress(torch.OutOfMemoryError):
                self.graph = record(self.forward, pixels, self.device)
        elif self.graph and len(pixels) > len(self.graph.input):  # recorded on a short batch
            self.graph, self.batches = None, 0
        return self.graph
