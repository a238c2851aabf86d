"""An exported classifier answers as the classifier does, with none of our code."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from clipdebias import Classifier, Encoder
from tests.families import TINY_RESNET, TINY_SIGLIP, TINY_VIT

CLASSES = ["é=1", "b", "c"]
IN_ONNX_RUNTIME = """
import json, sys, numpy, onnxruntime
session, pixels = onnxruntime.InferenceSession("model.onnx"), numpy.load("pixels.npy")
answers = [session.run(["probabilities"], {"pixels": some})[0] for some in (pixels[:1], pixels[1:])]
assert not {"torch", "clipdebias"} & sys.modules.keys()
print(json.dumps([session.get_modelmeta().custom_metadata_map, numpy.vstack(answers).tolist()]))
"""


def classifier_of(encoder, features, images):
    """A random head, scaled so that these images get very different probabilities."""
    weights = np.random.default_rng(0).standard_normal(
        (3, encoder.dimension * len(features.split("+")))
    )
    raw = Classifier(
        np.array(CLASSES), weights, np.zeros(3), encoder.description(), features, "dot"
    )
    scores = raw.embed(images, encoder=encoder) @ weights.T
    gain = 1 / scores.std(axis=0).mean()
    return replace(raw, weights=gain * weights, intercepts=-gain * scores.mean(axis=0))


@pytest.mark.parametrize(
    "vision", [TINY_VIT, TINY_RESNET, TINY_SIGLIP], ids=["vit", "resnet", "siglip"]
)
def test_onnx_runtime_gives_the_same_probabilities(vision, make_model, run, crops, tmp_path):
    pytest.importorskip("onnxscript"), pytest.importorskip("onnxruntime")
    encoder = Encoder(make_model(vision), precision="exact")
    (classifier := classifier_of(encoder, "whole+foreground", crops)).save(
        tmp_path / "classifier.npz"
    )
    assert "pixels is RGB uint8" in run("export", tmp_path, "--out", tmp_path / "model.onnx")
    np.save(tmp_path / "pixels.npy", encoder.crops(crops))
    said = subprocess.check_output([sys.executable, "-c", IN_ONNX_RUNTIME], cwd=tmp_path)
    entries, probabilities = json.loads(said)
    assert json.loads(entries["classes"]) == CLASSES
    expected = classifier.predict_proba(crops, encoder=encoder)
    assert np.ptp(expected, axis=0).max() > 0.3
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def check_program(encoder, features, crops, file):
    (classifier := classifier_of(encoder, features, crops)).export(file, encoder=encoder)
    network = torch.export.load(file, extra_files=(entries := {"classes": ""})).module()
    pixels = torch.from_numpy(np.array(encoder.crops(crops)))
    probabilities = torch.cat([network(pixels[:1]), network(pixels[1:])])
    np.testing.assert_allclose(probabilities, classifier.predict_proba(crops), atol=1e-3)
    assert json.loads(entries["classes"]) == CLASSES
    assert b"site-packages" not in file.read_bytes()


def test_a_program_of_each_kind_replaces_the_last(tiny, crops, tmp_path):
    for features in "whole", "debiased":
        check_program(tiny.with_framing("whole"), features, crops, tmp_path / "model.pt2")


def test_every_family_of_tower_is_exported(other_family, crops, tmp_path):
    check_program(Encoder(other_family, precision="exact"), "whole", crops[:3], tmp_path / "m.pt2")


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine.onnx", "is not a file that `export` wrote"), ("a.pt", "must end in")],
)
def test_other_files_are_left_alone(name, message, tiny, crops, run, tmp_path):
    classifier_of(tiny, "whole", crops).save(tmp_path / "classifier.npz")
    (tmp_path / name).write_text("mine")
    assert message in run("export", tmp_path, "--out", tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_predicting_loads_none_of_the_libraries_that_fit():
    script = "import sys, clipdebias.auditing.predict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded and not {"sklearn", "torch"} & set(loaded)
