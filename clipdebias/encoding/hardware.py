"""Choosing devices, and the arithmetic that is both fast and accurate enough on each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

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


def suits_strassen(device: torch.device) -> bool:
    """Whether multiplying is the limit, as on a few x86 cores, and not moving memory."""
    return (
        device.type == "cpu" and torch.backends.mkl.is_available() and torch.get_num_threads() <= 8
    )


def choose_arithmetic(device: torch.device, family: str | None, precision: str) -> torch.dtype:
    """The fastest type for an image tower's multiplies that holds the precision level."""
    if precision == "exact":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    # A ResNet in bfloat16 misses the "auto" bound, and comes too near "fast"'s on drawings.
    if family == "vit" and precision == "fast" and has_int8():
        return torch.int8
    return torch.bfloat16 if family == "vit" and has_bfloat16() else torch.float32


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """No gradients, and no autocast that the caller has turned on."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False):
        yield
