import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from PIL import Image
from sklearn.datasets import load_sample_images

from clipdebias import Encoder
from clipdebias._utils.hub import bound_hub_timeout
from clipdebias._utils.threads import core_count
from clipdebias.cli import main
from clipdebias.datasets.synthetic import shortcut_rows
from tests.families import FAMILIES, TINY_TEXT, TINY_VIT, make_family

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

bound_hub_timeout()  # some tests download through other libraries

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure(config):
    """Share the cores among xdist's workers, which start after this."""
    if workers := config.getoption("numprocesses"):
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, core_count() // workers)))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLIPDEBIAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", "Agg")
        yield


@pytest.fixture
def drawn():
    """Draw a `Finding` as a plot and as HTML, and return its table."""
    from matplotlib import pyplot

    def draw(finding):
        finding.plot().figure.canvas.draw()
        pyplot.close("all")
        assert "<b>" not in finding._repr_html_()
        return finding.table

    return draw


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Save a model with random weights, and return its open_clip name."""

    def make(vision=TINY_VIT, preprocess=None, seed=0, **extras):
        import open_clip
        import torch
        from safetensors.torch import save_file

        config = {"embed_dim": 24, "vision_cfg": vision, "text_cfg": TINY_TEXT} | extras
        config = {key: value for key, value in config.items() if value is not None}
        folder = tmp_path_factory.mktemp("model")
        (folder / "open_clip_config.json").write_text(
            json.dumps({"model_cfg": config, "preprocess_cfg": preprocess or {}})
        )
        torch.manual_seed(seed)
        weights = open_clip.create_model(f"local-dir:{folder}", pretrained_text=False).state_dict()
        for value in weights.values():  # so that no bias or BatchNorm is left at 0 or 1
            if value.ndim == 1 and value.is_floating_point():
                value += 0.1 * torch.rand_like(value)
        weights = {name: value.contiguous().clone() for name, value in weights.items()}
        save_file(weights, folder / "model.safetensors")
        return f"local-dir:{folder}"

    return make


@pytest.fixture(scope="session")
def tiny_model(make_model):
    return make_model()


@pytest.fixture(scope="session", params=FAMILIES)
def other_family(request, make_model, tmp_path_factory):
    """The name of a tiny random model, for each kind that runs through open_clip's own code."""
    return make_family(request.param, make_model, tmp_path_factory)


@pytest.fixture(scope="session")
def siglip2():
    """The name of the real SigLIP 2, ViT-B/16."""
    from huggingface_hub import hf_hub_download

    pytest.importorskip("transformers")
    names = ["open_clip_config.json", "open_clip_model.safetensors"]
    names += ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    files = [hf_hub_download("timm/ViT-B-16-SigLIP2", name) for name in names]
    return f"local-dir:{Path(files[0]).parent}"


@pytest.fixture(scope="session")
def tiny(tiny_model):
    return Encoder(tiny_model, cache=False, precision="exact", device="cpu")


@pytest.fixture(scope="session")
def clip():
    return Encoder("ViT-B-32", "openai", precision="exact")


@pytest.fixture(scope="session")
def crops():
    """Twelve different photos, of different shapes."""
    rng = np.random.default_rng(0)
    sources = [Image.fromarray(photo) for photo in load_sample_images().images]
    corners, sizes = rng.integers(0, 120, (12, 2)), rng.integers(120, 300, (12, 2))
    boxes = np.hstack([corners, corners + sizes]).tolist()
    return [sources[index % 2].crop(box) for index, box in enumerate(boxes)]


@pytest.fixture
def photos(crops, tmp_path):
    """The paths of `crops` as JPEG files, in a folder of their own."""
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"{index:02}.jpg" for index in range(len(crops))]
    for crop, path in zip(crops, paths, strict=True):
        crop.save(path, quality=92)
    return paths


@pytest.fixture(scope="session")
def open_clip_vectors():
    """What open_clip itself gives, in float32, for image files and prompts."""

    def embed(model, pretrained, paths, prompts=("a",)):
        import open_clip
        import torch

        module, transform = open_clip.create_model_from_pretrained(
            model, pretrained, force_quick_gelu=pretrained == "openai"
        )
        with torch.inference_mode():
            pixels = torch.stack([transform(Image.open(path)) for path in paths])
            tokens = open_clip.get_tokenizer(model)(list(prompts))
            return (
                module.eval().encode_image(pixels, normalize=True).numpy(),
                module.encode_text(tokens, normalize=True).numpy(),
            )

    return embed


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session", params=["RN50", "ViT-B-32"])
def reference(request, shared):
    """Reference embeddings of Waterbirds and of a background pool."""
    with np.load(shared / "data" / f"waterbirds-{request.param}.npz") as arrays:
        return SimpleNamespace(
            model=request.param,
            prompts=arrays["prompts"].tolist(),
            table=pd.read_csv(shared / "data" / "waterbirds-metadata.csv"),
            pool_table=pd.read_csv(shared / "data" / "pool.csv"),
            train_backgrounds=arrays["train_backgrounds"],
            **{name: arrays[name].astype(np.float32) for name in ("images", "pool", "texts")},
        )


@pytest.fixture(scope="session")
def draw_planted():
    """Rows whose class shifts axis 0 a little, and whose attribute shifts axis 1 a lot."""

    def draw(count, agreement, seed):
        X, y, attribute = shortcut_rows(count, agreement, seed)
        return SimpleNamespace(X=X, y=y, attribute=attribute)

    return draw


@pytest.fixture(scope="session")
def planted(draw_planted):
    return SimpleNamespace(train=draw_planted(4000, 0.95, 0), test=draw_planted(4000, 0.5, 1))


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command; return what it printed, or its error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["clipdebias", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run
