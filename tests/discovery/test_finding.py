"""`find_shortcuts` finds what was planted, and nothing where nothing was."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from clipdebias import Encoder, find_shortcuts
from clipdebias.datasets.planted import watermarked_shapes
from clipdebias.discovery import gate


def draw(count=1000, classes=2, agreements=(0.92,), seed=0, gap=1.6, width=24):
    """The first class usually has each attribute, and the others usually lack it."""
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    has = [(y == 0) == (rng.random(count) < agreement) for agreement in agreements]
    X = rng.standard_normal((count, width)) + gap * np.eye(width)[y]
    for axis, attribute in enumerate(has, start=1):
        X[:, -axis] += 8 * attribute
    return X, y, has


def purity(values, truth):
    return max(np.mean(values == truth), np.mean(values != truth))


@pytest.mark.parametrize("classes", [2, 8])
def test_a_hidden_attribute_is_found_with_its_values(classes):
    X, y, (has,) = draw(1600, classes)
    (found,) = find_shortcuts(X, y)
    assert (found.source, found.status) == ("concept", "shortcut")
    assert purity(found.values, has) > 0.99
    assert found.strength[1] < has[y == 0].mean() - has[y > 0].mean() < found.strength[2]


def test_two_at_once_are_told_apart():
    X, y, has = draw(agreements=(0.92, 0.85))
    found = find_shortcuts(X, y)
    assert {one.name for one in found} == {"hidden concept", "hidden concept 2"}
    assert all(purity(one.values, truth) > 0.99 for one, truth in zip(found, has, strict=True))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["even", "wrong labels", "rare class", "subclass", "noise"])
def test_clean_rows_raise_no_alarm(kind, seed):
    X, y, _ = draw(agreements=[0.5], seed=seed, gap=0 if kind == "noise" else 5)
    rng = np.random.default_rng(seed + 10)  # or it would repeat the attribute's draws
    if kind == "wrong labels":
        y = y ^ (rng.random(len(y)) < 0.1)
    elif kind == "rare class":
        X, y = (rows[(y == 0) | (np.arange(len(y)) < 10)] for rows in (X, y))
    elif kind == "subclass":
        X[:, 5] += 8 * ((y == 0) & (rng.random(len(y)) < 0.8))
    assert find_shortcuts(X, y) == []


@pytest.mark.parametrize("seed", [2, 4])
def test_strays_from_no_class_raise_no_alarm(seed, monkeypatch):
    rng, y = np.random.default_rng(seed), np.arange(500) % 2
    kinds = np.where(rng.random(500) < 0.12, rng.integers(6, size=500), y)
    centres = rng.standard_normal((6, 3)) @ rng.standard_normal((3, 24))
    centres = 0.7 * (centres + rng.standard_normal((6, 24)))
    X = rng.standard_normal((500, 24)) + centres[kinds]
    assert find_shortcuts(X, y) == []
    monkeypatch.setattr(gate, "_CLOSE_AGREEMENT", 0)
    assert find_shortcuts(X, y)


@pytest.mark.parametrize("shown", [1, 0.3])
def test_a_class_with_no_exceptions_must_show_the_attribute(shown):
    y = np.arange(240) % 2
    has = (y == 0) | (np.arange(240) < 40)
    X = draw(240, agreements=[], gap=6)[0]
    X[:, -1] += 12 * has * np.where(y == 0, shown, 1)
    pixels = np.random.default_rng(0).integers(256, size=(240, 64, 64, 3), dtype=np.uint8)
    images = list(map(Image.fromarray, pixels))
    for row in np.flatnonzero(has):
        images[row] = images[row].filter(ImageFilter.GaussianBlur(3))
    found = find_shortcuts(X, y, images=images, harmless=True)
    assert [purity(one.values, has) for one in found] == [1] * (shown == 1)


def test_many_idle_columns_raise_no_alarm_together():
    X, y, _ = draw(300, agreements=[0.5])
    rng = np.random.default_rng(0)
    columns = {f"c{i}": rng.integers(2 + i % 40, size=300) for i in range(100)}
    assert find_shortcuts(X, y, columns=columns, harmless=True) == []


def test_a_column_names_the_concept_that_it_explains():
    X, y, (has,) = draw()
    age = 30 + 30 * has + np.random.default_rng(1).random(len(y))
    columns = {"id": np.arange(len(y)), "age": age, "shade": np.where(has, "dark", None)}
    (found,) = find_shortcuts(X, y, columns=columns)
    assert (found.name, found.source, found.also) == ("age", "column", ["shade", "hidden concept"])
    assert (found.values == has).all()
    assert find_shortcuts(X, y, columns=columns, ignore="AGE") == []


def test_an_unseen_correlate_is_harmless_and_a_source_is_confounded():
    X, y, _ = draw(agreements=[0.5])
    weekday = y ^ (np.random.default_rng(1).random(len(y)) < 0.1)
    columns = {"weekday": weekday, "synset": 7 + y}
    assert find_shortcuts(X, y, columns=columns) == []
    found = find_shortcuts(X, y, columns=columns | {"hospital": 3 + y}, harmless=True)
    assert [(one.name, one.status) for one in found] == [
        ("hospital", "confounded"),
        ("weekday", "harmless"),
    ]


@pytest.mark.parametrize("kind", ["blur", "size", "none"])
def test_pixels_and_files_name_what_they_explain(kind, crops):
    X, y, (has,) = draw(160, agreements=[0.85])
    images = [crops[row // 2 % 12].resize((224, 224)) for row in range(len(y))]
    edit = {
        "blur": lambda i: i.filter(ImageFilter.GaussianBlur(3)),
        "size": lambda i: i.resize((448, 448)),
    }
    images = [edit[kind](i) if h and kind in edit else i for i, h in zip(images, has, strict=True)]
    (found,) = find_shortcuts(X, y, images=images)
    expected = {"blur": ("pixels", "blur or sharpness"), "size": ("file", "image size")}
    assert (found.source, found.name) == expected.get(kind, ("concept", "hidden concept"))


def test_a_camera_for_each_class_is_confounded(crops, tmp_path):
    X, y, _ = draw(60, agreements=[0.5])
    for row, code in enumerate(y):
        (tags := Image.Exif())[272] = ["Lumo 3", "Vixen X"][code]
        crops[0].save(tmp_path / f"{row:02}.jpg", exif=tags)
    (found,) = find_shortcuts(X, y, images=tmp_path)
    assert (found.name, found.source, found.status) == ("camera", "file", "confounded")
    assert found.levels == ["Lumo 3", "Vixen X"]


def test_clip_names_a_watermark_unless_it_is_even():
    clip, data = Encoder(), watermarked_shapes(240, 0.95, seed=2)
    X, is_marked = clip.images(data.images), data.background == "watermark"
    (found,) = find_shortcuts(X, data.label, encoder=clip)
    assert found.name in ("watermark", "stock photo watermark")
    assert (found.words[0], found.common_in) == (found.name, ["circle"])
    assert (found.values == is_marked).mean() > 0.97
    unrelated = np.random.default_rng(0).integers(2, size=len(X))
    assert find_shortcuts(X, unrelated, encoder=clip, harmless=True) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"site": [1, 2]}}, "'site' must have a value for each of 40"),
        ({"images": [Image.new("RGB", (4, 4))]}, "1 images for 40 rows"),
        ({"prompts": "a man"}, "prompts need the model"),
    ],
)
def test_bad_input_is_named(options, message):
    X, y, _ = draw(40)
    with pytest.raises(ValueError, match=message):
        find_shortcuts(X, y, **options)
