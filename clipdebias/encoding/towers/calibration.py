"""The pictures on which 8-bit towers are calibrated: always the same, and never the user's."""

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_sample_images


def calibration_pictures(width: int, height: int) -> np.ndarray:
    """A building, a flower, a portrait and a drawing, each whole and in close-up, as bytes.

    The photos are the samples that scikit-learn and matplotlib install.
    """
    pictures = [Image.fromarray(photo) for photo in load_sample_images().images]
    with Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))) as portrait:
        pictures += [portrait.convert("RGB"), _drawing()]
    pictures += [ImageOps.crop(picture, min(picture.size) // 4) for picture in pictures]
    return np.stack([np.asarray(ImageOps.fit(picture, (width, height))) for picture in pictures])


def _drawing() -> Image.Image:
    picture = Image.new("RGB", (224, 224), "white")
    pen = ImageDraw.Draw(picture)
    pen.ellipse((20, 30, 120, 110), fill="crimson")
    pen.rectangle((90, 80, 200, 170), outline="navy", width=4)
    pen.line((10, 210, 70, 130, 130, 190, 210, 20), fill="darkgreen", width=3)
    pen.text((60, 120), "Figure 12", fill="black", font_size=24)
    return picture
