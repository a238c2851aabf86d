"""Choosing devices, and the arithmetic that is both fast and accurate enough on each."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from operator import attrgetter

import torch


def choose_devices(request: str | Sequence[str]) -> list[torch.device]:
    """The devices that `Encoder(device=...)` asks for."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if request == "all" and gpus:
        return [torch.device("cuda", index) for index in range(gpus)]
    if request in ("auto", "all"):
        request = "cuda" if gpus else "mps" if torch.backends.mps.is_available() else "cpu"
    devices = [torch.device(name) for name in ([request] if isinstance(request, str) else request)]
    for device in devices:
        if (device.type == "cuda" and (device.index or 0) >= gpus) or (
            device.type == "mps" and not torch.backends.mps.is_available()
        ):
            raise ValueError(f"device {str(device)!r} is not available on this machine")
    return devices


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulated, it is nine times slower."""
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()


def has_int8() -> bool:
    return torch.cpu._is_avx2_supported() and torch.backends.mkldnn.is_available()


def has_plain_avx2() -> bool:
    """Whether an x86 CPU has neither AVX-512 nor VNNI."""
    features = torch.cpu.get_capabilities()
    return not (features.get("avx512_f") or features.get("avx_vnni"))


def choose_arithmetic(device: torch.device, family: str | None, precision: str) -> torch.dtype:
    """The fastest type for an image tower's multiplies that holds the precision level."""
    if precision == "exact":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    if family and precision == "fast" and has_int8():
        return torch.int8
    # A ResNet in bfloat16 misses the "auto" bound, and comes too near "fast"'s on drawings.
    return torch.bfloat16 if family == "vit" and has_bfloat16() else torch.float32


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has a type for this. MPS, the CPU and cuBLAS say it in words."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words)


class _TrueFloat32:
    """While any thread is inside, float32 is not rounded to TF32 or bfloat16.

    cuDNN does that by default, and the others if the program asks. The switches belong to the
    whole process, so the first thread in sets them and the last one out puts them back.
    """

    def __init__(self) -> None:
        names = ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")
        self.switches = attrgetter(*names)(torch.backends)
        self.inside = 0
        self.changed: dict[int, str] = {}
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            for index, switch in enumerate(self.switches):
                if switch.fp32_precision in ("tf32", "bf16"):
                    self.changed[index], switch.fp32_precision = switch.fp32_precision, "ieee"

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            while self.changed and not self.inside:
                index, setting = self.changed.popitem()
                self.switches[index].fp32_precision = setting


_TRUE_FLOAT32 = _TrueFloat32()


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """No gradients, and none of the caller's autocast, rounding of float32 or CUDA streams."""
    is_cuda = device.type == "cuda"
    stream = torch.cuda.stream(torch.cuda.default_stream(device)) if is_cuda else nullcontext()
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), _TRUE_FLOAT32, stream:
        yield
