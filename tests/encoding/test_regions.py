import numpy as np
import pytest
from PIL import Image

from clipdebias import Encoder

BOX = (20, 30, 90, 100)


def test_boxes_and_every_form_of_mask_hide_the_same_pixels(tiny_model, tiny, crops, tmp_path):
    image = crops[0]
    inside = np.zeros(image.size[::-1], bool)
    inside[30:100, 20:90] = True
    foreground, background = (
        Image.fromarray(np.where(keep[..., None], image, 128).astype(np.uint8))
        for keep in (inside, ~inside)
    )
    bright = Image.fromarray(inside.astype(np.uint8) * 255)
    bright.save(tmp_path / "mask.jpg", quality=95)
    cut_out = image.copy()
    cut_out.putalpha(bright)
    masks = [inside, inside * 1, inside * 0.9 + 0.1, bright.convert("RGB"), cut_out]
    masks.append(tmp_path / "mask.jpg")

    clip = Encoder(tiny_model, precision="exact", cache=tmp_path)
    clip.images(image)  # must not be mistaken for a part of it
    for method, painted in (clip.foregrounds, foreground), (clip.backgrounds, background):
        vectors = np.vstack([method([image], boxes=[BOX]), method([image] * 6, masks=masks)])
        np.testing.assert_allclose(vectors, tiny.images([painted] * 7), atol=1e-5)
        assert not np.allclose(method([image], boxes=[(0, 0, 50, 50)]), vectors[0], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"boxes": [BOX, BOX]}, "1 images but 2"),
        ({"boxes": [(50, 50, 20, 20)]}, "left, top, right, bottom"),
        ({"boxes": [(900, 900, 950, 950)]}, r"00\.jpg.*covers none"),
        ({"masks": [np.ones((5, 5))]}, r"00\.jpg.*mask's is \(5, 5\)"),
        ({"masks": ["absent.png"]}, r"absent\.png"),
    ],
)
def test_bad_regions_are_named(tiny, photos, arguments, message):
    with pytest.raises(ValueError, match=message):
        tiny.foregrounds(photos[:1], **arguments)
