"""CUDA against open_clip on the CPU. Random weights, so that no download is needed."""

import numpy as np
import open_clip
import pytest
import torch
from PIL import ImageEnhance
from sklearn.base import clone

from clipdebias import Encoder, audit, group_report, probes, project_out
from tests.families import TINY_SIGLIP
from tests.probes.heads import HEADS
from tests.probes.test_contract import problem

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CONVNEXT = {"timm_model_name": "test_convnext", "timm_pool": "", "image_size": 64}


@pytest.fixture(scope="module")
def vit(make_model):
    return make_model(open_clip.get_model_config("ViT-B-32")["vision_cfg"], quick_gelu=True)


@pytest.mark.parametrize("name", ["ViT-B-32", "RN50", "untuned", "siglip"])
def test_each_level_matches_open_clip(name, make_model, photos, open_clip_vectors):
    others = {"untuned": CONVNEXT, "siglip": TINY_SIGLIP}
    vision = others.get(name) or open_clip.get_model_config(name)["vision_cfg"]
    model, prompts = make_model(vision, quick_gelu=True), ["a dog", "a photo of a cat"]
    images, texts = open_clip_vectors(model, None, photos, prompts)
    for level, bound in ("exact", 0.99999), ("auto", 0.9999), ("fast", 0.998):
        clip = Encoder(model, precision=level, cache=False, batch_size=5)
        assert (clip.images(photos) * images).sum(axis=1).min() >= bound
        assert (clip.texts(prompts) * texts).sum(axis=1).min() >= 0.99999
        if clip.can_separate:
            on_cpu = Encoder(model, precision="exact", cache=False, device="cpu")
            ours, expected = (c.separate(photos[:2], subject="dog") for c in (clip, on_cpu))
            assert (ours.background * expected.background).sum(axis=1).min() >= 0.99
        assert clip._runners._models[0].device.type == "cuda"


@pytest.mark.parametrize("device", ["all", ["cuda:0", "cuda:0"]])
def test_rows_keep_their_order_and_bad_files_their_place(tiny_model, tiny, photos, device):
    photos[2].write_bytes(photos[2].read_bytes()[:2000])
    order = np.random.default_rng(0).integers(12, size=700)
    clip = Encoder(tiny_model, device=device, cache=False)
    result = clip.try_images([photos[index] for index in order])
    assert list(result.missing) == np.flatnonzero(order == 2).tolist()
    np.testing.assert_allclose(
        result.embeddings, tiny.try_images(photos).embeddings[order], atol=5e-3
    )


def test_a_batch_too_large_for_the_gpu_is_halved(vit, photos):
    clip = Encoder(vit, cache=False, batch_size=600)
    expected = clip.images(photos)
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / total)
    try:
        vectors = clip.images(photos * 50)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert clip._runners.image(clip._shelf("calibration")).towers[0]._most_rows < 600
    assert (vectors * np.tile(expected, (50, 1))).sum(axis=1).min() > 0.9999


def test_project_out_stays_on_the_device():
    X, B = torch.randn(9, 16), torch.randn(9, 2, 16)
    torch.testing.assert_close(project_out(X.cuda(), B.cuda()), project_out(X, B).cuda())


@pytest.mark.parametrize(
    "name", ["GroupDRO", "JTT", "CnC", "LNL", "CMLE", "Backdoor", "CausalBalancing"]
)
def test_a_head_trains_on_the_gpu(name, planted):
    train, test = planted.train, planted.test
    given = {} if name in ("JTT", "CnC") else {"attribute": train.attribute}
    head = getattr(probes, name)(device="cuda").fit(train.X, train.y, **given)
    assert next(head.network_.parameters()).is_cuda
    assert group_report(test.y, head.predict(test.X), attribute=test.attribute).worst > 0.65


@pytest.mark.parametrize("name", [name for name in HEADS if hasattr(HEADS[name], "device")])
def test_every_trained_head_takes_the_gpu_and_is_repeatable(name):
    case, state = problem(name), torch.cuda.get_rng_state()
    first, second = (clone(case.head).fit(case.X, case.y, **case.given) for _ in range(2))
    assert first.device_.type == "cuda"
    assert first.score(case.X, case.y) > 0.9
    np.testing.assert_allclose(first.predict_proba(case.X), second.predict_proba(case.X), atol=1e-4)
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_an_audit_on_the_gpu_finds_a_shortcut_and_its_classifier_runs_on_a_cpu(vit, crops):
    rng, label = np.random.default_rng(0), np.arange(400) % 2
    is_dark = label == (rng.random(400) < 0.92)
    pictures = []
    for dark, (x, y) in zip(is_dark, rng.integers(0, 40, (400, 2)).tolist(), strict=True):
        crop = crops[rng.integers(12)].crop((x, y, x + 80, y + 80))
        pictures.append(ImageEnhance.Brightness(crop).enhance(0.1 if dark else 1))
    result = audit(pictures, label=label, encoder={"model": vit, "cache": False})
    assert result.findings.verdict in ("shortcut", "confounded")
    on_gpu, on_cpu = (
        result.classifier.predict_proba(
            pictures[:40], encoder=Encoder(vit, device=its, cache=False)
        )
        for its in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.05)
