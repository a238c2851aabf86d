import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clipdebias.datasets import biasing


@pytest.mark.parametrize("rho", [0, 0.3, 0.95, 1])
def test_resampling_reaches_its_correlation_with_no_row_twice(rho):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"label": rng.integers(2, size=4000), "attribute": rng.integers(2, size=4000)}
    )
    biased = biasing.resample_table(table, rho)
    assert biased.corr().iloc[0, 1] == pytest.approx(2 * rho - 1, abs=0.01)
    assert biased.index.is_unique
    assert len(biased) > 1800
    with pytest.raises(ValueError, match="no row is 0 / 1"):
        biasing.resample([0, 1], [0, 1], 0.5)


def test_a_smaller_variance_gives_the_digit_away_more():
    digits, labels = np.full((2000, 2, 2), 255, np.uint8), np.arange(2000) % 10

    def given_away(variance):
        coloured = biasing.colour_digits(digits, labels, variance)
        colours = coloured.images[:, :, 0, 0]
        np.testing.assert_array_equal(coloured.bins, (colours * 8).astype(int).clip(0, 7))
        distances = np.linalg.norm(colours[:, None] - biasing.PALETTE, axis=2)
        return np.mean(distances.argmin(axis=1) == labels)

    assert given_away(0.02) > given_away(0.05) + 0.15


def test_brightness_and_age_leave_out_the_middle(tmp_path):
    for level in 10, 120, 240:
        Image.new("L", (50, 40), level).save(tmp_path / f"{level}.jpg")
    shades = biasing.brightness_labels([tmp_path / f"{level}.jpg" for level in (240, 10, 120)])
    assert shades.tolist() == ["bright", "dark", ""]
    assert biasing.age_labels(np.array([29, 30, 39, 40])).tolist() == ["young", "", "", "old"]


def test_brightness_is_that_of_the_picture_as_it_is_seen(tmp_path):
    pictures = {
        "clear.png": Image.new("RGBA", (40, 40)),  # black, but shown on white
        "deep.png": Image.new("I;16", (40, 40), 2000),  # nearly black, but above 255
        "grey.png": Image.new("L", (40, 40), 120),
    }
    pictures["deep.png"].putpixel((0, 0), 65535)  # or it would be taken to hold 12 bits
    for name, picture in pictures.items():
        picture.save(tmp_path / name)
    shades = biasing.brightness_labels([tmp_path / name for name in pictures])
    assert shades.tolist() == ["bright", "dark", ""]
