"""Our forward passes and preprocessing against open_clip's."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

from clipdebias import Encoder
from clipdebias.encoding import hardware
from clipdebias.encoding.towers.int8 import Int8Conv, Int8Dense, _Rounded
from clipdebias.encoding.towers.layers import Dense
from clipdebias.encoding.towers.resnet import Conv
from tests.families import TINY_RESNET, TINY_TEXT, TINY_VIT

PROMPTS = ["a photo of a dog", "", "wow!!! a cat!", "naïve café 猫", "a b c d e f g h i j k l m n"]
needs_int8 = pytest.mark.skipif(not hardware.has_int8(), reason="needs an x86 CPU with AVX2")


def cosines(a, b):
    return (a.astype(float) * b).sum(axis=1)


@pytest.mark.parametrize("model", ["ViT-B-32", "RN50"])
def test_each_level_holds_its_bound_on_real_weights(model, photos, open_clip_vectors):
    Image.open(photos[0]).resize((3001, 2003)).save(photos[0], quality=92)  # decoded shrunken
    images, texts = open_clip_vectors(model, "openai", photos, PROMPTS)
    for level, mean, lowest in (
        ("exact", 0.99999, 0.99999),
        ("auto", 0.9999, 0.999),
        ("fast", 0.998, 0.99),
    ):
        clip = Encoder(model, precision=level, cache=False)
        vectors = clip.images(photos)
        assert vectors.dtype == np.float32
        assert cosines(vectors, images).mean() >= mean
        assert cosines(vectors, images).min() >= lowest
    assert cosines(clip.texts(PROMPTS), texts).min() >= 0.99999


def test_texts_match_the_reference_embeddings(reference):
    vectors = Encoder(reference.model, precision="exact").texts(reference.prompts)
    assert cosines(vectors, reference.texts).min() >= 0.9999


@pytest.mark.parametrize(
    ("settings", "is_tuned"),
    [
        ({}, True),
        ({"quick_gelu": True}, True),
        ({"vision": TINY_RESNET}, True),
        ({"vision": TINY_VIT | {"image_size": [32, 48]}}, True),
        ({"vision": TINY_VIT | {"image_size": 36}}, True),
        ({"preprocess": {"resize_mode": "squash", "mean": [0.5] * 3, "std": [0.5] * 3}}, True),
        ({"preprocess": {"resize_mode": "longest", "interpolation": "bilinear"}}, True),
        ({"vision": TINY_VIT | {"pool_type": "avg", "ls_init_value": 0.5}}, False),
        ({"text_cfg": TINY_TEXT | {"no_causal_mask": True, "pool_type": "last"}}, False),
        (
            {"vision": {"timm_model_name": "test_convnext", "timm_pool": "", "image_size": 64}},
            False,
        ),
    ],
)
def test_any_architecture_matches_open_clip(
    settings, is_tuned, make_model, photos, open_clip_vectors
):
    model = make_model(**settings)
    images, texts = open_clip_vectors(model, None, photos, PROMPTS)
    clip = Encoder(model, precision="exact", cache=False)
    np.testing.assert_allclose(clip.images(photos), images, atol=1e-5)
    np.testing.assert_allclose(clip.texts(PROMPTS), texts, atol=1e-5)
    assert bool(clip._checkpoint.family) == is_tuned


def test_the_bfloat16_path_is_taken_only_where_it_is_native(tiny_model, tiny, crops, monkeypatch):
    for is_native in True, False:
        monkeypatch.setattr(hardware, "has_bfloat16", lambda native=is_native: native)
        vectors = Encoder(tiny_model, cache=False, device="cpu").images(crops)
        assert np.allclose(vectors, tiny.images(crops), atol=1e-5) != is_native
        assert cosines(vectors, tiny.images(crops)).mean() >= 0.9999


def test_bfloat16_holds_the_bound_of_auto_on_any_cpu(clip, crops, monkeypatch):
    """torch emulates it where need be. With the patch embedding rounded too, these get 0.9998."""
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: True)
    rounded, exact = Encoder(cache=False, device="cpu"), clip.images(crops[1:4])
    assert 0.9999 < cosines(rounded.images(crops[1:4]), exact).mean() < 0.999999
    assert cosines(rounded.separate(crops[3], subject="flower").whole, exact[2:]) > 0.9999


@pytest.mark.parametrize(
    ("model", "level"),
    [("ViT-B-32", "exact"), ("ViT-B-32", "auto"), ("ViT-B-32", "fast"), ("RN50", "fast")],
)
def test_a_vector_depends_on_neither_its_batch_nor_what_came_first(model, level, crops):
    settings = {"precision": level, "cache": False, "device": "cpu"}
    together = Encoder(model, batch_size=7, **settings).images(crops[:7])
    other = Encoder(model, **settings)
    apart = np.vstack([other.images(crops[4:7]), other.images(crops[3]), other.images(crops[:2])])
    is_coarse = level == "auto" and hardware.has_bfloat16()
    assert cosines(apart, together[[4, 5, 6, 3, 0, 1]]).min() > (0.9999 if is_coarse else 0.999999)


@needs_int8
def test_int8_does_not_overflow_on_the_largest_products():
    """Neighbouring weights and inputs at their extremes saturate AVX2's 16-bit sums."""
    dense = Dense(torch.ones(8, 64), torch.zeros(8), torch.float32)
    x = torch.ones(2, 5, 64)
    x[..., 0] = 0
    layer = Int8Dense(dense, torch.zeros(64), torch.ones(64), torch.zeros(64))
    torch.testing.assert_close(layer(x.clone()), dense(x), rtol=0.01, atol=0)


@needs_int8
@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("draw", [torch.randn, torch.ones])
def test_an_8_bit_convolution_is_near_the_exact_one_however_bright_its_batch_mates(side, draw):
    torch.manual_seed(0)
    weights = {f"bn.{name}": torch.ones(8) for name in ("running_var", "weight", "bias")}
    weights |= {"bn.running_mean": torch.zeros(8), "conv.weight": draw(8, 33, side, side)}
    conv, x = Conv(weights, "conv", "bn", torch.float32), 3 + torch.rand(2, 5, 6, 33)
    layer = Int8Conv(conv, *Int8Conv.statistics(x))
    x[1] *= 1000
    assert (layer(x)[0] - conv(x)[0]).norm() < 0.01 * conv(x)[0].norm()


@needs_int8
@pytest.mark.parametrize("shape", [{"mlp_ratio": 2.05}, {"layers": 2}])
def test_fast_runs_with_an_odd_mlp_or_no_block_to_round(shape, make_model, crops):
    model = make_model(TINY_VIT | {"layers": 4} | shape)
    fast, exact = (
        Encoder(model, precision=level, cache=False, device="cpu").images(crops)
        for level in ("fast", "exact")
    )
    assert cosines(fast, exact).min() > 0.999


@needs_int8
def test_calibration_is_cached(tiny_model, photos, tmp_path, monkeypatch):
    settings = {"precision": "fast", "device": "cpu"}
    expected = Encoder(tiny_model, cache=False, **settings).images(photos[1:])
    Encoder(tiny_model, cache=tmp_path, **settings).images(photos[0])
    monkeypatch.delattr("clipdebias.encoding.towers.quantizing.calibrate")
    again = Encoder(tiny_model, cache=tmp_path, **settings).images(photos[1:])
    np.testing.assert_array_equal(again, expected)


@needs_int8
@pytest.mark.parametrize("as_matrix", [False, True])
def test_int8_gives_one_answer_by_either_of_its_routes(monkeypatch, as_matrix):
    torch.manual_seed(0)
    dense, x = Dense(torch.randn(96, 64), torch.randn(96), torch.float32), torch.randn(3, 10, 64)
    expected = Int8Dense(dense, *Int8Dense.statistics(x))(x.clone())
    monkeypatch.setattr(hardware, "has_plain_avx2", lambda: not as_matrix)
    layer = Int8Dense(dense, *Int8Dense.statistics(x))
    assert layer.rounded.is_matrix == as_matrix
    torch.testing.assert_close(layer(x.clone()), expected)


@needs_int8
@pytest.mark.parametrize(
    ("side", "cells", "width"), [(1, (258, 1), 1024), (1, (7, 7), 512), (3, (7, 7), 512)]
)
def test_int8_kernels_are_not_rearranged_in_every_call(capfd, side, cells, width):
    kernel = torch.randn(width, width, side, side)
    rounded = _Rounded(kernel, torch.zeros(width), torch.ones(width), floor=1)
    levels = torch.zeros(2, *cells, width, dtype=torch.uint8)
    rounded(levels)
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        rounded(levels)
    steps = re.findall(r"exec,cpu,(\w+)", capfd.readouterr().out)
    assert steps in (["convolution"], ["matmul"])
