"""Models that run through open_clip's own code."""

import sys
import zipfile

import numpy as np
import open_clip
import pytest
import torch

from clipdebias import Encoder, zero_shot
from tests.families import FAMILIES, make_with_roberta

PROMPTS = ["a photo of a chinese landscape", "a photo of a flower"]


def test_each_family_matches_open_clip(other_family, photos, open_clip_vectors):
    images, texts = open_clip_vectors(other_family, None, photos[:3], PROMPTS)
    clip = Encoder(other_family, cache=False, device="cpu")
    np.testing.assert_allclose(clip.images(photos[:3]), images, atol=1e-5)
    np.testing.assert_allclose(clip.texts(PROMPTS), texts, atol=1e-5)
    assert clip.dimension == images.shape[1]
    assert clip.crops(photos[0])[0].shape[0] == clip.description()["preprocessing"]["height"]
    assert not clip.can_separate
    lengths = np.linalg.norm(clip.texts(PROMPTS, normalize=False), axis=1)
    assert np.abs(lengths - 1).min() > 0.01
    with pytest.warns(UserWarning, match="1 prompt.*row 1"):
        clip.texts(["a dog " * 6, "a dog " * 20])


def test_the_real_siglip_2_tells_a_temple_from_a_flower(siglip2, crops):
    clip = Encoder(siglip2, cache=False)
    images, texts = clip.images(crops[:4]), clip.texts(PROMPTS)
    assert images.shape == (4, 768)
    assert zero_shot(images, texts).tolist() == [0, 1, 0, 1]
    squashed = np.asarray(crops[0].resize((224, 224)))
    for framing in "crop", "whole":  # it never crops, so there is nothing to pad
        np.testing.assert_array_equal(clip.with_framing(framing).crops(crops[0])[0], squashed)


def test_cocas_raw_text_keeps_its_length_and_is_not_served_from_before(make_model, tmp_path):
    model = make_model(**FAMILIES["coca"])
    clip = Encoder(model, cache=tmp_path)
    assert clip._shelf("raw text").space != clip._space("raw text", 1)
    with torch.inference_mode():
        tokens = open_clip.get_tokenizer(model)(PROMPTS)
        expected = open_clip.create_model(model).eval().encode_text(tokens, normalize=False)
    np.testing.assert_allclose(clip.texts(PROMPTS, normalize=False), expected, atol=1e-4)


def test_without_transformers_the_error_names_the_extra(make_model, crops, tmp_path, monkeypatch):
    siglip = FAMILIES["clipa"] | {"text_cfg": {"hf_tokenizer_name": "x", "width": 8, "layers": 1}}
    tokenizer_only = Encoder(make_model(**siglip), cache=False)
    tower_too = Encoder(make_with_roberta(make_model, tmp_path), cache=False)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert tokenizer_only.images(crops[0]).shape == (1, 24)
    for call, given in (tokenizer_only.texts, "a dog"), (tower_too.images, crops[0]):
        with pytest.raises(ImportError, match=r'pip install "\.\[language\]"'):
            call(given)


def test_a_torchscript_file_is_told_what_to_give_instead(tmp_path):
    with zipfile.ZipFile(tmp_path / "ViT-B-32.pt", "w") as archive:  # torch can no longer make one
        for name in "data.pkl", "constants.pkl", "code/__torch__.py", "version":
            archive.writestr(f"ViT-B-32/{name}", "")
    with pytest.raises(ValueError, match=r"ViT-B-32\.pt is a TorchScript.*pretrained='openai'"):
        Encoder("ViT-B-32", tmp_path / "ViT-B-32.pt")


def test_a_model_that_only_writes_captions_is_refused(tmp_path):
    torch.save({}, tmp_path / "weights.pt")
    with pytest.raises(ValueError, match="writes captions"):
        Encoder("naflexgenlip_test", tmp_path / "weights.pt")
