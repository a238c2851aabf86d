"""Resizing and cropping a picture to a model's input, as open_clip's transforms do."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

Box = tuple[float, float, float, float]  # left, top, right, bottom
_MOST_CROPPED = 32  # times the model's input that a picture may take up before its crop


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

    def crop_corner(self, scaled_width: int, scaled_height: int) -> tuple[int, int]:
        """The left and top of the centre crop in the resized picture."""
        return round((scaled_width - self.width) / 2), round((scaled_height - self.height) / 2)

    def fit(
        self, image: Image.Image, size: tuple[int, int], within: Box | None = None
    ) -> Image.Image:
        """The model's view of an RGB picture of `size`, which may be shrunken to lie `within`."""
        resample = Image.Resampling["BILINEAR" if self.interpolation == "bilinear" else "BICUBIC"]
        width, height = self.scaled_size(*size)
        if self.resize_mode == "longest":
            canvas = Image.new("RGB", (self.width, self.height), (self.fill_color,) * 3)
            corner = (self.width - width) // 2, (self.height - height) // 2
            canvas.paste(image.resize((width, height), resample), corner)
            return canvas
        left, top = self.crop_corner(width, height)
        crop = left, top, left + self.width, top + self.height
        if within is None and width * height <= _MOST_CROPPED * self.width * self.height:
            return image.resize((width, height), resample).crop(crop)
        # Resizing only what survives the crop differs in rounding alone. It keeps a thin strip
        # from growing to gigabytes, and allows for the part-pixel at a shrunken JPEG's edge.
        x0, y0, x1, y1 = within or (0, 0, *size)
        box = (
            x0 + crop[0] * (x1 - x0) / width,
            y0 + crop[1] * (y1 - y0) / height,
            x0 + crop[2] * (x1 - x0) / width,
            y0 + crop[3] * (y1 - y0) / height,
        )
        return image.resize((self.width, self.height), resample, box)
