"""Resizing and cropping a picture to a model's input, as open_clip's transforms do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]  # left, top, right, bottom
Pixels = Image.Image | np.ndarray  # RGB
Resize = Callable[[Pixels, tuple[int, int], str], np.ndarray]
_BAND_PIXELS = 250_000
_MOST_CROPPED = 32  # times the model's input that a picture may take up before its crop


def pillow_resize(
    image: Pixels, size: tuple[int, int], kernel: str, box: Box | None = None
) -> np.ndarray:
    """The very pixels that open_clip gets."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    return np.asarray(image.resize(size, Image.Resampling[kernel.upper()], box))


def simd_resize(image: Pixels, size: tuple[int, int], kernel: str) -> np.ndarray:
    """Several times faster, and one level off in about one pixel of 300."""
    import torch

    def scaled(pixels: np.ndarray, height: int) -> np.ndarray:
        batch = torch.from_numpy(pixels[None].transpose(0, 3, 1, 2))
        batch = torch.nn.functional.interpolate(
            batch, (height, size[0]), mode=kernel, antialias=True
        )
        return batch.numpy()[0].transpose(1, 2, 0)

    if isinstance(image, np.ndarray):
        return scaled(image, size[1])

    # Across first, as Pillow does, and in bands: copying a whole photo out of Pillow would cost
    # more than is saved. Four channels is the layout that both Pillow and torch work in.
    narrow = np.empty((image.height, size[0], 4), np.uint8)
    step = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, step):
        rows = min(step, image.height - top)
        band = image.crop((0, top, image.width, top + rows)) if rows < image.height else image
        pixels = np.frombuffer(bytearray(band.tobytes("raw", "RGBX")), np.uint8)
        narrow[top : top + rows] = scaled(pixels.reshape(rows, image.width, 4), rows)
    return scaled(narrow, size[1])[..., :3]


@dataclass(frozen=True)
class Preprocessing:
    """A model's input size and colour statistics. The defaults are open_clip's."""

    width: int
    height: int
    mean: Sequence[float] = (0.48145466, 0.4578275, 0.40821073)
    std: Sequence[float] = (0.26862954, 0.26130258, 0.27577711)
    interpolation: str = "bicubic"
    resize_mode: str = "shortest"
    fill_color: int = 0

    def uncropped(self) -> "Preprocessing":
        """The same, but padding a picture with grey where it would be cropped."""
        if self.resize_mode != "shortest":
            return self
        return replace(self, resize_mode="longest", fill_color=128)

    def scaled_size(self, width: int, height: int) -> tuple[int, int]:
        """The size to which a picture is resized, before it is cropped or padded."""
        if self.resize_mode == "squash":
            return self.width, self.height
        if self.resize_mode == "shortest" and self.width == self.height:
            short = min(width, height)  # torchvision rounds down here, and open_clip to nearest
            return self.width * width // short, self.height * height // short
        pick = max if self.resize_mode == "longest" else min
        ratio = pick(width / self.width, height / self.height)
        return max(1, round(width / ratio)), max(1, round(height / ratio))

    def fit(
        self, image: Pixels, size: tuple[int, int], within: Box | None, resize: Resize
    ) -> np.ndarray:
        """The model's view of an RGB picture of `size`, which may be shrunken to lie `within`."""
        kernel = "bilinear" if self.interpolation == "bilinear" else "bicubic"
        width, height = self.scaled_size(*size)
        if self.resize_mode == "longest":
            canvas = np.full((self.height, self.width, 3), self.fill_color, np.uint8)
            left, top = (self.width - width) // 2, (self.height - height) // 2
            canvas[top : top + height, left : left + width] = resize(image, (width, height), kernel)
            return canvas
        left, top = round((width - self.width) / 2), round((height - self.height) / 2)
        right, bottom = left + self.width, top + self.height
        if within is None and width * height <= _MOST_CROPPED * self.width * self.height:
            return resize(image, (width, height), kernel)[top:bottom, left:right]
        # Resizing only what survives the crop differs in rounding alone. It keeps a thin strip
        # from growing to gigabytes, and allows for the part-pixel at a shrunken JPEG's edge.
        x0, y0, x1, y1 = within or (0, 0, *size)
        box = (
            x0 + left * (x1 - x0) / width,
            y0 + top * (y1 - y0) / height,
            x0 + right * (x1 - x0) / width,
            y0 + bottom * (y1 - y0) / height,
        )
        return pillow_resize(image, (self.width, self.height), kernel, box)
