import json
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageCms

from clipdebias import BadImageError, Encoder
from clipdebias.encoding.cache import digest
from clipdebias.encoding.sources import Encoded, Picture
from tests.encoding.test_decoding import RAMP, deep_png, in_bits, saved, swapped_profile
from tests.families import TINY_RESNET


@pytest.fixture
def decoded(monkeypatch):
    """The rows that have been decoded, and so were not served by the cache."""
    rows, pixels = [], Picture.pixels

    def counting(picture, *arguments):
        rows.append(picture.row)
        return pixels(picture, *arguments)

    monkeypatch.setattr(Picture, "pixels", counting)
    return rows


@pytest.fixture
def cached(tiny_model, tmp_path):
    return Encoder(tiny_model, cache=tmp_path / "cache", precision="exact", batch_size=2)


def run_sql(encoder, statement):
    with closing(sqlite3.connect(encoder._cache.file)) as database, database:
        return database.execute(statement).fetchall()


def test_a_moved_folder_is_not_encoded_again(cached, photos, tmp_path, decoded):
    first = cached.images(photos)
    moved = shutil.move(photos[0].parent, tmp_path / "elsewhere")
    np.testing.assert_array_equal(cached.images(moved), first)
    assert len(decoded) == len(photos)


def test_a_replaced_file_with_the_same_size_and_date_is_not_stale(cached, tiny, crops, tmp_path):
    path = tmp_path / "photo.bmp"
    for crop in crops[:2]:
        crop.resize((40, 40)).save(path)
        os.utime(path, (0, 0))
        np.testing.assert_allclose(cached.images(path), tiny.images(path), atol=1e-5)


def test_a_file_that_changes_mid_run_is_not_cached_under_its_old_content(photos):
    picture = Picture(0, photos[0])
    picture.key = picture.fingerprint()
    shutil.copy(photos[1], photos[0])
    with pytest.raises(BadImageError, match="changed"):
        picture.content()


def test_work_before_a_bad_file_is_kept(cached, photos, decoded):
    with pytest.raises(BadImageError):
        cached.images([*photos[:7], "absent.jpg"])
    decoded.clear()
    cached.images(photos)
    assert sorted(decoded) == list(range(7, 12))


def test_an_interrupted_run_resumes(cached, tiny, photos, decoded, monkeypatch):
    device_tower = cached._runners.image(cached._shelf("calibration")).towers[0]
    tower, calls = device_tower.tower, iter(range(100))

    def interrupted(pixels):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return tower(pixels)

    monkeypatch.setattr(device_tower, "tower", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cached.images(photos)
    decoded.clear()
    vectors = cached.images(photos)
    assert min(decoded) >= 4
    np.testing.assert_allclose(vectors, tiny.images(photos), atol=1e-5)


def test_the_key_covers_weights_preprocessing_activation_and_precision(
    make_model, photos, tmp_path, decoded
):
    def encodes(model, precision="exact"):
        decoded.clear()
        Encoder(model, cache=tmp_path, precision=precision).images(photos[0])
        return bool(decoded)

    assert encodes(make_model())
    assert not encodes(make_model())  # the same weights in another folder
    assert encodes(make_model(seed=1))
    assert encodes(make_model(preprocess={"resize_mode": "squash"}))
    assert encodes(make_model(quick_gelu=True))
    assert encodes(make_model(), "fast")


def test_one_entry_for_each_distinct_image_or_prompt(cached, photos):
    cached.images([photos[0], photos[1], photos[0]])
    vectors = cached.texts(["a dog", "a cat", "a dog"])
    np.testing.assert_array_equal(cached.texts(["a cat", "a dog"]), vectors[1:])
    assert run_sql(cached, "SELECT count(*) FROM vectors") == [(4,)]
    assert run_sql(cached, "PRAGMA user_version") == [(1,)]


def store_at_revision_1(encoder, files):
    """Cache a row of ones for each file, under the keys that version 0.1.0 made."""
    description = encoder.description()
    identity = {name: description[name] for name in ("weights", "config", "preprocessing")}
    space = digest(json.dumps([1, "image", encoder.precision, identity], sort_keys=True).encode())
    ones = np.ones(encoder.dimension)
    encoder._cache.put(space, [(digest(file.content, b""), ones) for file in files])


def test_an_older_cache_serves_only_the_pictures_that_look_as_they_did(cached, tiny, crops):
    def icon(ink):
        picture = Image.new("RGBA", (8, 8))
        picture.paste(ink, (2, 2, 6, 6))
        return saved(picture, "PNG")

    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    srgb = srgb.replace("sRGB built".encode("utf-16-be"), "sRGB IEC61".encode("utf-16-be"))
    right = {
        "plain": saved(crops[0], "JPEG"),
        "sRGB": saved(crops[0], "JPEG", icc_profile=srgb),
        "black icon": icon("black"),
        "16 bits": deep_png(in_bits(RAMP[..., None], 16)),
        "16-bit colour": deep_png(in_bits(np.dstack([RAMP] * 3), 16)),
        "floats": saved(Image.fromarray(RAMP.astype(np.float32)), "TIFF"),
    }
    stale = {
        "profiled JPEG": saved(crops[0], "JPEG", icc_profile=swapped_profile()),
        "profiled PNG": saved(crops[0], "PNG", icc_profile=swapped_profile()),
        "white icon": icon("white"),
        "12 bits": deep_png(in_bits(RAMP[..., None], 12)),
        "12-bit colour": deep_png(in_bits(np.dstack([RAMP] * 3), 12)),
        "12 bits in 32": saved(Image.fromarray(in_bits(RAMP, 12).astype(np.int32)), "TIFF"),
    }
    files = [Encoded(*pair) for pair in (right | stale).items()]
    store_at_revision_1(cached, files)
    expected = np.vstack([np.ones((len(right), 24)), tiny.images(files[len(right) :])])
    np.testing.assert_allclose(cached.images(files), expected, atol=1e-5)
    run_sql(cached, "DELETE FROM vectors WHERE space NOT IN (SELECT space FROM spaces)")
    np.testing.assert_allclose(cached.images(files), expected, atol=1e-5)


def test_an_older_caches_bfloat16_is_not_served_as_auto(tiny_model, make_model, crops, tmp_path):
    file = Encoded("plain", saved(crops[0], "JPEG"))
    for model, precision, is_served in [
        (tiny_model, "auto", False),
        (tiny_model, "fast", True),
        (make_model(TINY_RESNET), "auto", True),
    ]:
        encoder = Encoder(model, cache=tmp_path, precision=precision)
        store_at_revision_1(encoder, [file])
        assert (encoder.images(file) == 1).all() == is_served


def test_separate_adds_the_plain_vectors_that_are_missing(cached, photos, decoded):
    cached.images(photos[:2])
    before = run_sql(cached, "SELECT rowid, * FROM vectors")
    cached.separate(photos[:4], subject="dog")
    assert run_sql(cached, "SELECT rowid, * FROM vectors LIMIT 2") == before
    decoded.clear()
    cached.images(photos[:4])
    assert not decoded


def test_a_damaged_entry_is_encoded_again(cached, photos):
    first = cached.images(photos)
    run_sql(cached, "UPDATE vectors SET vector = zeroblob(96)")
    np.testing.assert_array_equal(cached.images(photos), first)


@pytest.mark.parametrize("fault", ["newer", "not a database"])
def test_an_unusable_cache_is_left_alone(cached, photos, fault):
    first = cached.images(photos)
    if fault == "newer":
        run_sql(cached, "PRAGMA user_version = 99")
    else:
        cached._cache.file.write_bytes(b"something else" * 100)
    before = cached._cache.file.read_bytes()
    with pytest.warns(UserWarning, match=fault):
        np.testing.assert_array_equal(cached.images(photos), first)
    assert cached._cache.file.read_bytes() == before
