"""A first verdict from a sample, and one decoding of each file."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clipdebias import Encoder, audit, load_labelled
from clipdebias.auditing import looking
from clipdebias.auditing.sampling import sampled
from clipdebias.encoding.decoding import Viewer


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    for row in range(400):
        (folder / "ab"[row % 2]).mkdir(exist_ok=True)
        pixels = rng.integers(0, 200, (4, 4, 3), np.uint8) + np.uint8(40 * (row % 2))
        Image.fromarray(pixels).resize((40, 40)).save(folder / "ab"[row % 2] / f"{row}.png")
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """How often each file is decoded, but for the few that the report shows."""
    counts, decode = Counter(), Viewer.decode

    def counting(viewer, content):
        counts[content] += viewer.preprocessing.width != 176
        return decode(viewer, content)

    monkeypatch.setattr(Viewer, "decode", counting)
    return counts


def test_a_sample_keeps_the_shares_of_classes_and_splits_and_loses_no_rare_class():
    label = np.repeat(["common", "less", "rare"], [7000, 2980, 20])
    split = np.where(np.arange(10_000) % 5, "train", "test")
    chosen = sampled(load_labelled(np.ones((10_000, 2)), label=label, split=split), 500, seed=0)
    counts = pd.crosstab(label[chosen], split[chosen])
    assert len(set(chosen)) == 500
    assert counts.loc["rare"].tolist() == [4, 10]
    np.testing.assert_allclose(counts[:2], 486 * np.outer([0.7, 0.3], [0.2, 0.8]), atol=2)


def test_the_command_stops_at_the_sample_and_says_so(run, planted, tmp_path):
    data = planted.train
    np.savez(tmp_path / "in.npz", embeddings=data.X, label=data.y, place=data.attribute)
    command = "audit", tmp_path / "in.npz", "--out", tmp_path / "out", "--sample"
    said = "Provisional, from 1,000 of 4,000 images. A shortcut was found: place."
    assert said in run(*command, 1000)
    assert said in (tmp_path / "out/report.html").read_text("utf-8")
    assert json.loads((tmp_path / "out/results.json").read_text())["sampled_from"] == 4000
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    assert (len(table), table["path"].is_monotonic_increasing) == (1000, True)
    assert table["truth"].tolist() == data.y[table["path"]].tolist()
    assert "Provisional" not in run(*command, 5000)
    assert "sample must be at least 2" in run(*command, 1)


def test_a_small_sample_clears_nothing(planted):
    X, y = planted.test.X, planted.test.y
    small, large = (audit(X, label=y, sample=size).findings for size in (300, 600))
    assert (small.verdict, large.verdict) == ("too few", "no shortcut")
    assert "Audit more" in small.summary()[1]
    assert audit(X[:300], label=y[:300]).findings.verdict == "no shortcut"


def test_a_long_wait_gives_a_first_verdict_at_no_cost_to_the_last(
    noise, tiny, decoded, monkeypatch
):
    monkeypatch.setattr(looking, "FEWEST_SAMPLED", 120)
    firsts, options = [], {"encoder": tiny, "subject": "dot"}
    at_once = audit(noise, on_provisional=firsts.append, **options)
    assert not firsts  # as the wait is short
    monkeypatch.setattr(looking, "_SHORT_WAIT", 0)
    monkeypatch.setattr(looking, "_FIRST_WAIT", 0)
    decoded.clear()
    in_stages = audit(noise, on_provisional=firsts.append, **options)
    assert list(decoded.values()) == [1] * 400
    assert [first.findings.sample for first in firsts] == [(120, 400)]
    assert in_stages.findings.sample is None
    pd.testing.assert_frame_equal(in_stages.predictions, at_once.predictions, atol=1e-3)


def test_figures_taken_beside_the_model_are_those_taken_alone(tiny_model, photos, tmp_path):
    encoder = Encoder(tiny_model, cache=tmp_path / "cache", precision="exact")
    beside = looking.look(photos, np.arange(len(photos)), encoder, None).pixels
    alone = Encoder(tiny_model, cache=False).pixel_statistics(photos).arrays()
    for name in alone:
        np.testing.assert_array_equal(beside[name], alone[name])
    red = encoder.pixel_statistics(Image.new("RGB", (50, 30), (255, 1, 128)))
    assert (red.thumbnails == [255, 1, 128]).all()


def test_a_file_that_is_cut_short_is_named_by_its_row_in_the_input(noise, tiny, tmp_path):
    rows = load_labelled(noise)
    paths, row = list(rows.paths), sampled(rows, 150, seed=0)[-1]
    with open(paths[row], "rb") as file:
        (tmp_path / "cut.png").write_bytes(file.read()[:100])
    paths[row] = tmp_path / "cut.png"
    with pytest.raises(OSError, match=rf"cut\.png \(row {row}\)"):
        audit(paths, label=rows.label, encoder=tiny, sample=150)
    findings = audit(paths, label=rows.label, encoder=tiny, sample=150, skip_bad=True).findings
    assert (findings.sample, len(findings.skipped)) == ((149, 400), 1)
