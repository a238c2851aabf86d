import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from clipdebias import Encoder
from clipdebias.encoding.close_up import CloseUp
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from tests.families import TINY_SIGLIP, TINY_VIT


@pytest.fixture(scope="module")
def collages():
    """A flower at the top left, then at the bottom right, of a hazy landscape."""
    landscape, flower = map(Image.fromarray, load_sample_images().images)
    scene = landscape.crop((340, 100, 640, 400)).resize((224, 224))
    subject = flower.crop((160, 80, 450, 370)).resize((96, 96))
    pictures = [scene.copy(), scene.copy()]
    pictures[0].paste(subject, (0, 0))
    pictures[1].paste(subject, (128, 128))
    return pictures, scene, subject


@pytest.mark.parametrize("model", ["ViT-B-32", "RN50", "siglip2"])
def test_the_mask_follows_the_subject_and_the_parts_show_what_they_should(model, collages, request):
    pictures, scene, subject = collages
    model, side = (request.getfixturevalue(model), 14) if model == "siglip2" else (model, 7)
    clip = Encoder(model, precision="exact", cache=False)
    parts = clip.separate(pictures, subject="flower")
    np.testing.assert_allclose(parts.whole, clip.images(pictures), atol=1e-5)
    assert parts.masks.shape == (2, side, side)
    span = 3 * side // 7
    top_left, bottom_right = parts.masks[:, :span, :span], parts.masks[:, -span:, -span:]
    assert top_left[0].mean() > 0.6 > 0.3 > top_left[1].mean()
    assert bottom_right[1].mean() > 0.6 > 0.3 > bottom_right[0].mean()

    flower_over_scene = np.subtract(*clip.images([subject, scene]))
    assert (
        parts.foreground @ flower_over_scene > parts.background @ flower_over_scene + 0.05
    ).all()
    control = clip.separate(pictures, subject="tree")
    assert control.masks[0, :span, :span].mean() < 0.5


def test_parts_are_cached_by_subject_and_serve_images_too(tiny_model, photos, tmp_path):
    clip = Encoder(tiny_model, cache=tmp_path)
    dogs, cats = (clip.separate(photos, subject=noun) for noun in ("dog", "cat"))
    assert not np.allclose(dogs.masks, cats.masks)
    np.testing.assert_allclose(np.linalg.norm(dogs.debiased, axis=1), 1, atol=1e-5)

    fresh = Encoder(tiny_model, cache=tmp_path)
    np.testing.assert_array_equal(
        fresh.separate(photos, subject="a Dog").background, dogs.background
    )
    np.testing.assert_array_equal(fresh.images(photos), cats.whole)
    assert "_models" not in vars(fresh)


def test_a_close_up_holds_less_of_the_scene_than_the_first_look(clip, collages):
    pictures, scene, subject = collages
    flower_over_scene = np.subtract(*clip.images([subject, scene]))
    first = clip.separate(pictures, subject="flower").whole
    close, control = (clip.close_ups(iter(pictures), subject=noun) for noun in ("flower", "tree"))
    assert (
        close @ flower_over_scene
        > np.maximum(first @ flower_over_scene, control @ flower_over_scene + 0.05)
    ).all()


@pytest.mark.parametrize("mode", ["shortest", "longest", "squash"])
@pytest.mark.parametrize("size", [(600, 300), (300, 600)])
def test_a_close_up_is_centred_on_the_subject_however_the_model_frames(mode, size):
    picture, view = Image.new("RGB", size, "blue"), Preprocessing(224, 224, resize_mode=mode)
    left, top = size[0] // 2 + 20, size[1] // 2 - 80
    picture.paste("red", (left, top, left + 60, top + 60))
    red = Viewer(view)(picture)[..., 0].reshape(28, 8, 28, 8).mean(axis=(1, 3)) / 255
    close = np.asarray(CloseUp(np.where(red > 0.4, 1.0, 0.0), view).apply(picture))
    places = np.argwhere(close[..., 0] > 200)
    assert np.abs(places.mean(axis=0) - 112).max() < 20
    assert len(places) > 0.15 * 224**2  # it was a fiftieth of the picture


def test_a_siglip_patch_is_embedded_as_its_pool_would_embed_it_alone(make_model):
    tower = Encoder(make_model(TINY_SIGLIP), device="cpu")._traceable(None).tower
    tokens = tower.tokens(torch.randn(2, 32, 32, 3, generator=torch.Generator().manual_seed(0)))
    alone = tower.pool_part(tokens, torch.eye(4)[[1, 3]])
    torch.testing.assert_close(tower.cells(tokens)[[0, 1], [1, 3]], alone)
    assert not torch.allclose(tower.pool(tokens), alone, atol=0.01)


def test_other_towers_are_refused(make_model, photos):
    with pytest.raises(ValueError, match="plain ViT, ResNet or SigLIP"):
        Encoder(make_model(TINY_VIT | {"pool_type": "avg"})).separate(photos, subject="dog")
