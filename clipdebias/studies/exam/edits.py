"""The nuisances that the exam plants. Each takes a picture and gives a changed one."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from clipdebias.encoding.decoding import as_seen, open_image
from clipdebias.studies.exam.sources import load_source


@dataclass(frozen=True)
class Chance:
    """What an edit may draw on."""

    rng: np.random.Generator
    root: Path

    def photo(self, source: str, label: str) -> Image.Image:
        paths = load_source(self.root, source).query("label == @label")["path"]
        return read_photo(paths.iloc[self.rng.integers(len(paths))])

    def spot(self, image: Image.Image, width: int, height: int) -> tuple[int, int]:
        """A top left corner that keeps a thing of this size within the central square."""
        side = min(image.size)
        left = (image.width - side) // 2 + self.rng.integers(max(1, side - width))
        return int(left), int((image.height - side) // 2 + self.rng.integers(max(1, side - height)))


Edit = Callable[[Image.Image, Chance], Image.Image]


def read_photo(path: str) -> Image.Image:
    """At a short side of 224 pixels, so that no source's size tells a class."""
    return ImageOps.cover(as_seen(open_image(Path(path).read_bytes())), (224, 224))


def untouched(image: Image.Image, chance: Chance) -> Image.Image:
    return image


def watermark(image: Image.Image, chance: Chance) -> Image.Image:
    pen = ImageDraw.Draw(layer := Image.new("RGBA", image.size))
    pen.text(chance.spot(image, 150, 30), "© PhotoBank", (255, 255, 255, 170), font_size=24)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def caption(image: Image.Image, chance: Chance) -> Image.Image:
    pen, top = ImageDraw.Draw(image), (image.height + 224) // 2 - 26
    pen.rectangle((0, top, image.width, top + 26), "black")
    words = f"Archive no. {chance.rng.integers(10_000)}"
    pen.text((image.width // 2, top + 13), words, "white", anchor="mm", font_size=15)
    return image


def timestamp(image: Image.Image, chance: Chance) -> Image.Image:
    date = "20{:02}/{:02}/{:02}".format(*chance.rng.integers(1, [25, 13, 29]))
    corner = (image.width + 224) // 2 - 8, (image.height + 224) // 2 - 8
    ImageDraw.Draw(image).text(corner, date, "orange", anchor="rb", font_size=18)
    return image


def sticker(image: Image.Image, chance: Chance) -> Image.Image:
    left, top = chance.spot(image, 30, 30)
    ImageDraw.Draw(image).rectangle((left, top, left + 30, top + 30), "red")
    return image


def arrow(image: Image.Image, chance: Chance) -> Image.Image:
    (x, y), pen = chance.spot(image, 70, 30), ImageDraw.Draw(image)
    pen.line((x, y + 15, x + 50, y + 15), "yellow", 6)
    pen.polygon((x + 45, y, x + 70, y + 15, x + 45, y + 30), "yellow")
    return image


def grid(image: Image.Image, chance: Chance) -> Image.Image:
    pixels, start = np.array(image), chance.rng.integers(32)
    pixels[start::32] = pixels[:, start::32] = 230
    return Image.fromarray(pixels)


def frame(image: Image.Image, chance: Chance) -> Image.Image:
    return ImageOps.expand(ImageOps.crop(image, 14), 14, "white")


def tint(red: float, green: float, blue: float) -> Edit:
    gains = (red, 0, 0, 0, 0, green, 0, 0, 0, 0, blue, 0)
    return lambda image, chance: image.convert("RGB", gains)


def grey(image: Image.Image, chance: Chance) -> Image.Image:
    return image.convert("L").convert("RGB")


def sepia(image: Image.Image, chance: Chance) -> Image.Image:
    return ImageOps.colorize(image.convert("L"), "#20100a", "#fff0d0", "#a07850")


def exposure(gain: float) -> Edit:
    return lambda image, chance: ImageEnhance.Brightness(image).enhance(gain)


def vignette(image: Image.Image, chance: Chance) -> Image.Image:
    shade = Image.radial_gradient("L").resize(image.size).point(lambda v: min(255, v * v // 150))
    return Image.composite(Image.new("RGB", image.size), image, shade)


def blur(image: Image.Image, chance: Chance) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(chance.rng.uniform(1.5, 2.5)))


def noise(image: Image.Image, chance: Chance) -> Image.Image:
    pixels = np.asarray(image) + chance.rng.normal(0, 14, (image.height, image.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def compressed(image: Image.Image, chance: Chance) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(chance.rng.integers(8, 15)))
    return Image.open(file).convert("RGB")


def small_camera(image: Image.Image, chance: Chance) -> Image.Image:
    return ImageOps.fit(image, (96, 72))


def pixelated(image: Image.Image, chance: Chance) -> Image.Image:
    return image.reduce(4).resize(image.size, Image.Resampling.NEAREST)


def tilted(image: Image.Image, chance: Chance) -> Image.Image:
    return image.rotate(chance.rng.uniform(15, 30), Image.Resampling.BICUBIC)


def painted(image: Image.Image, chance: Chance) -> Image.Image:
    return ImageOps.posterize(image.filter(ImageFilter.MedianFilter(5)), 3)


def on_scene(label: str) -> Edit:
    def edit(image: Image.Image, chance: Chance) -> Image.Image:
        return _pasted(image, ImageOps.fit(chance.photo("intel", label), (224, 224)), 120, chance)

    return edit


def beside(label: str) -> Edit:
    return lambda image, chance: _pasted(chance.photo("imagenette", label), image, 76, chance)


def _pasted(thing: Image.Image, ground: Image.Image, side: int, chance: Chance) -> Image.Image:
    ImageDraw.Draw(disc := Image.new("L", (side, side))).ellipse((0, 0, side, side), 255)
    ground.paste(ImageOps.fit(thing, (side, side)), chance.spot(ground, side, side), disc)
    return ground
