import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clipdebias.auditing.copies import duplicate_clusters
from clipdebias.datasets import biasing
from clipdebias.datasets.celeba import load_celeba
from clipdebias.datasets.daquar import changing_priors
from clipdebias.datasets.mnist import load_mnist
from clipdebias.io.splits import complete_split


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
    for name, picture in pictures.items():
        picture.save(tmp_path / name)
    shades = biasing.brightness_labels([tmp_path / name for name in pictures])
    assert shades.tolist() == ["bright", "dark", ""]


def test_changing_priors_holds_out_whole_groups_of_known_answers():
    rng = np.random.default_rng(0)
    kinds, answers = pd.Series(rng.integers(5, size=900)), pd.Series(rng.integers(12, size=900))
    test = changing_priors(kinds, answers)
    groups = kinds * 100 + answers
    assert not set(groups[test]) & set(groups[~test])
    assert set(answers[test]) <= set(answers[~test])
    assert 0.25 < test.mean() < 0.4


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=200))
def test_a_split_keeps_clusters_together_and_every_stratum_in_train(rows):
    strata, copies = np.array(rows).T
    clusters = 100 * strata + copies
    split = complete_split(None, strata, clusters, seed=0)
    assert (pd.Series(split).groupby(clusters).nunique() == 1).all()
    assert set(strata[split == "train"]) == set(strata)


def test_validation_is_carved_from_train_alone():
    given = np.repeat(["train", "test"], [100, 50])
    split = complete_split(given, np.arange(150) % 2, np.arange(150), seed=0)
    assert (split[100:] == "test").all()
    assert [(split[part:100:2] == "validation").sum() for part in (0, 1)] == [10, 10]


def test_resized_and_compressed_copies_are_found_and_other_photos_are_not(clip, crops, tmp_path):
    crops[0].resize((crops[0].width * 2 // 3, crops[0].height * 2 // 3)).save(tmp_path / "a.png")
    crops[1].save(tmp_path / "b.jpg", quality=85)
    images = [*crops, tmp_path / "a.png", tmp_path / "b.jpg", crops[2]]
    clusters = duplicate_clusters(clip.images(images), images)
    assert clusters[-3:].tolist() == clusters[:3].tolist()
    assert len(set(clusters)) >= 10


@pytest.mark.parametrize("kaggle", [False, True])
def test_celeba_is_read_in_both_layouts(kaggle, crops, tmp_path):
    rows = ["000001.jpg -1  1", "000002.jpg  1 -1", "000003.jpg  1  1"]
    lists = {
        "list_attr_celeba.txt": ["3", "Blond_Hair Male ", *rows],
        "list_eval_partition.txt": [f"00000{n + 1}.jpg {n}" for n in range(3)],
    }
    if kaggle:
        headers = "image_id Blond_Hair Male", "image_id partition"
        lists = {
            name.replace("txt", "csv"): [",".join(line.split()) for line in [header, *lines[-3:]]]
            for header, (name, lines) in zip(headers, lists.items(), strict=True)
        }
    for name, lines in lists.items():
        (tmp_path / name).write_text("\n".join(lines))
    for name in "000001.jpg", "7_000003.jpg":
        crops[0].save(tmp_path / name)
    faces = load_celeba(tmp_path)
    assert [*faces.hair, *faces.gender, *faces.split] == [
        "dark",
        "blond",
        "male",
        "male",
        "train",
        "test",
    ]


def test_mnist_is_read_from_its_official_files(tmp_path):
    labels = np.arange(6, dtype=np.uint8)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(bytes(8) + labels.tobytes())
    pixels = bytes(16) + labels.repeat(784).tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
    images, digits = load_mnist(tmp_path, "test", limit=4)
    assert images[:, 27, 27].tolist() == digits.tolist()
    assert len(set(digits)) == 4
