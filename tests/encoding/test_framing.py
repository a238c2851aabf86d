import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

from clipdebias import Encoder
from clipdebias.encoding.provenance import require_same_encoder


def banner(subject, size=(672, 224)):
    """A 3:1 picture with its subject at one end."""
    picture = Image.new("RGB", size, "white")
    picture.paste(subject.resize((min(size),) * 2))
    return picture


def test_the_whole_framing_sees_a_subject_that_the_crop_loses(clip, crops):
    banners = [banner(crop) for crop in crops[:2]]
    np.testing.assert_array_equal(*clip.crops(banners))
    prompts = clip.texts(["a photo of a chinese landscape", "a photo of a flower"])
    scores = clip.with_framing("whole").images(banners) @ prompts.T
    assert scores.argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("size", [(96, 32), (32, 96), (32, 32)])
def test_the_whole_framing_pads_with_grey(tiny, crops, size):
    picture, whole = banner(crops[1], size), tiny.with_framing("whole")
    fitted = ImageOps.contain(picture, (32, 32))
    padded = Image.new("RGB", (32, 32), "grey")
    padded.paste(fitted, ((32 - fitted.width) // 2, (32 - fitted.height) // 2))
    np.testing.assert_array_equal(whole.crops(picture)[0], padded)
    np.testing.assert_allclose(whole.images(picture), tiny.images(padded), atol=1e-6)
    np.testing.assert_allclose(
        whole.separate(picture, subject="dog").whole, tiny.images(padded), atol=1e-6
    )


def test_the_framings_share_a_model_and_prompts_but_not_pictures(tiny_model, crops, tmp_path):
    clip = Encoder(tiny_model, cache=tmp_path)
    whole, picture = clip.with_framing("whole"), banner(crops[1])
    assert not np.allclose(whole.images(picture), clip.images(picture), atol=1e-3)
    assert whole._runners is clip._runners
    assert whole._shelf("text") == clip._shelf("text")
    assert (clip.framing, whole.framing) == ("crop", "whole")


def test_a_description_restores_the_framing(tiny, crops):
    whole, picture = tiny.with_framing("whole"), banner(crops[1])
    expected = whole.images(picture)
    for restored in (
        Encoder.from_description(whole.description()),
        pickle.loads(pickle.dumps(whole)),
    ):
        assert restored.description() == whole.description()
        np.testing.assert_allclose(restored.images(picture), expected, atol=1e-5)
    assert whole.with_framing("crop").description() == tiny.description()
    assert Encoder.from_description(tiny.description()).framing == "crop"
    with pytest.raises(ValueError, match="differs in its preprocessing"):
        require_same_encoder(whole.description(), tiny.description(), "this")


def test_an_unknown_framing_is_refused(tiny, tiny_model):
    with pytest.raises(ValueError, match="framing must be"):
        tiny.with_framing("pad")
    with pytest.raises(ValueError, match="framing must be"):
        Encoder(tiny_model, framing="pad")
