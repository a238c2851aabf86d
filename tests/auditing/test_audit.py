import csv
import json
import os
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clipdebias import Encoder, audit, load_classifier
from clipdebias.io.reading import load_labelled

NAMES = "=HYPERLINK(1)", "<img src=x onerror=$a_^$>"


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """A table of 60 noisy pictures, red or blue by class, in class folders."""
    folder, rng, rows = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0), []
    for row in range(60):
        label, path = NAMES[row % 2], folder / ["red", "blue"][row % 2] / f"@{row}.png"
        path.parent.mkdir(exist_ok=True)
        pixels = rng.integers(0, 200, (4, 4, 3))
        pixels[..., 2 * (row % 2)] += 15
        Image.fromarray(pixels.astype(np.uint8)).save(path)
        rows.append((str(path.relative_to(folder)), label, ["-1", "NA"][row % 3 == 0]))
    pd.DataFrame(rows, columns=["path", "label", "attribute"]).to_csv(folder / "t.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("count", "agreement", "verdict"),
    [
        (2000, 0.95, "shortcut"),
        (2000, 0.5, "no shortcut"),
        (30, 0.9, "too few"),
        (9, 0.5, "too few"),
        (500, 1, "too few"),
    ],
)
def test_the_verdict_follows_the_data(count, agreement, verdict, draw_planted):
    data = draw_planted(count, agreement, seed=0)
    findings = audit(data.X, label=data.y, attribute=data.attribute).findings
    assert findings.evidence.verdict == verdict
    assert not findings.estimated
    assert (findings.after.worst > findings.before.worst + 0.25) == (verdict == "shortcut")


def test_a_correlate_that_the_classifier_ignores_is_no_shortcut(planted):
    X = planted.train.X + np.outer(planted.train.y, 10 * np.eye(16)[0])
    evidence = audit(X, label=planted.train.y, attribute=planted.train.attribute).findings.evidence
    assert evidence.strength[0] > 0.9
    assert evidence.verdict == "no shortcut"


def test_test_labels_play_no_part_in_the_classifier(planted):
    data, split = planted.train, np.arange(4000) % 3
    some = np.where(np.arange(4000) < 3000, data.attribute, np.nan)
    first, second = (
        audit(data.X, label=label, attribute=some, split=split)
        for label in (data.y, np.where(split == 2, 1 - data.y, data.y))
    )
    np.testing.assert_array_equal(first.classifier.weights, second.classifier.weights)
    assert first.findings.after.plain_average > 0.7 > second.findings.after.plain_average
    assert "an estimated" in str(first)


def test_copies_stay_on_one_side_or_are_reported(draw_planted):
    data = draw_planted(300, 0.9, seed=0)
    X = np.vstack([data.X, data.X[:40] + 0.01])
    label, attribute = (np.append(values, values[:40]) for values in (data.y, data.attribute))
    result = audit(X, label=label, attribute=attribute)
    assert result.predictions["split"][:40].tolist() == result.predictions["split"][300:].tolist()
    assert result.findings.crossing == []
    split = ["train"] * 200 + ["Test "] * 140
    crossing = audit(X, label=label, attribute=attribute, split=split).findings.crossing
    assert len([copies for copies in crossing if int(copies[-1][0]) >= 300]) == 40


@pytest.mark.parametrize(
    "hint",
    [
        ("t.csv",),
        ("t.csv", "--shortcut", "red", "blue"),
        ("",),
        ("", "--subject", "dot"),
        ("", "--shortcut", "a"),
    ],
)
def test_predict_repeats_the_audit(hint, run, tiny_model, pictures, tmp_path):
    source, out = pictures / hint[0], tmp_path / "audit"
    assert "Report:" in run("audit", source, "--out", out, "--model", tiny_model, *hint[1:])
    assert "Wrote 60" in run("predict", out, source, "--out", tmp_path / "new.csv")
    ours, new = pd.read_csv(out / "predictions.csv"), pd.read_csv(tmp_path / "new.csv")
    pd.testing.assert_frame_equal(new, ours[["path", "label", "probability"]])
    loaded = load_classifier(out).predict(ours["path"])
    assert loaded.tolist() == ours["label"].str.removeprefix("'").tolist()
    results = json.loads((out / "results.json").read_text())
    assert results["groups_are_estimates"] == (hint != ("t.csv",))
    assert results["settings"]["encoder"]["model"] == tiny_model


def test_labels_stay_text_and_the_page_needs_no_network(tiny, pictures, tmp_path):
    result = audit(pictures / "t.csv", tmp_path, subject="dot", encoder=tiny)
    assert result.findings.mistakes
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, a: tags.append(dict(a)), texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert all(tag.get("src", "data:").startswith("data:") and "href" not in tag for tag in tags)
    assert any(NAMES[1] in text for text in texts)
    with open(tmp_path / "predictions.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["truth"] for row in rows} == {f"'{NAMES[0]}", NAMES[1]}
    assert {row["group"] for row in rows} == {"-1", "NA"}


def test_only_an_audits_folder_is_written_over(planted, tmp_path):
    result = audit(
        planted.test.X[:200], tmp_path, label=planted.test.y[:200], attribute=np.arange(200) % 2
    )
    (tmp_path / "notes.txt").write_text("mine")
    result.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    (tmp_path / "results.json").write_text("[1]")
    with pytest.raises(FileExistsError, match="neither empty nor an audit's"):
        audit("anything", tmp_path)
    assert (tmp_path / "results.json").read_text() == "[1]"


@pytest.mark.parametrize("stored", ["vectors.npz", "shards"])
def test_stored_embeddings_are_audited_and_anothers_refused(
    stored, run, make_model, tiny_model, pictures, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    other = make_model(seed=1)
    for out, model in (stored, tiny_model), (f"other-{stored}", other):
        run("embed", pictures / "t.csv", "--out", out, "--model", model, "--shard-size", 25)
    run("audit", pictures / "t.csv", "--out", "expected", "--model", tiny_model)
    for source in [stored], [pictures / "t.csv", "--embeddings", stored]:
        assert "Report:" in run("audit", *source, "--out", "audit")
        ours, expected = (pd.read_csv(f"{name}/predictions.csv") for name in ("audit", "expected"))
        pd.testing.assert_frame_equal(ours[["truth", "split"]], expected[["truth", "split"]])
        assert (ours["plain_label"] == expected["plain_label"]).mean() > 0.9
    assert "Wrote 60" in run("predict", "audit", stored, "--out", "p.csv")
    assert "another encoder" in run("predict", "audit", f"other-{stored}", "--out", "p.csv")
    assert "another encoder" in run(
        "predict", "audit", pictures, "--out", "p.csv", "--model", other
    )
    with pytest.raises(ValueError, match="another encoder"):
        load_classifier("audit").proba_from_embeddings(np.ones(24), encoder=Encoder(other))


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "frame"])
def test_every_kind_of_table_gives_the_same_rows(form, pictures, tmp_path):
    paths = [str(pictures / "red" / f"@{row}.png") for row in (0, 2, 4, 6)]
    frame = pd.DataFrame(
        {
            " Path": [paths[0], paths[1].replace("/", "\\"), None, *paths[2:]],
            "KIND ": ["NA", " na", None, "007", "NA"],
            "Attribute": [-1, 1, None, None, 1],
            "split": [0, 1, None, 2, 0],
        }
    )
    source = frame if form == "frame" else tmp_path / f"table.{form}"
    if form == "parquet":
        frame.to_parquet(source)
    elif form == "xlsx":
        frame.to_excel(source, index=False, startrow=2)
    elif form == "csv":
        source.write_text("\ufeffMy photos\n" + frame.to_csv(sep=";", index=False), "utf-8")
    data = load_labelled(source, label="kind")
    assert data.paths == paths
    assert data.label.tolist() == ["NA", "NA", "007", "NA"]
    assert data.attribute.tolist() == ["-1", "1", "", "1"]
    assert data.split.tolist() == ["train", "validation", "test", "train"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("red/@2.png,,train", "line 3: the label is missing"),
        ("red/gone.png,b,train", "line 3: there is no file .*gone.png"),
        ("red/@2.png,b,holdout", "line 3: the split is 'holdout'"),
        ("red/@2.png,b,test", "no training image has the label 'b'"),
        ("red/@2.png,A,test", "from 2 to 1,000 classes"),
    ],
)
def test_a_bad_row_is_named(row, message, pictures):
    (pictures / "bad.csv").write_text(f"path,label,split\nred/@0.png,a,train\n{row}\n")
    with pytest.raises(ValueError, match=message):
        audit(pictures / "bad.csv")


def test_folders_give_labels_and_splits(pictures, tmp_path):
    for place in "Train/cat/deep", "Train/dog", "val/Cat", "test/cat":
        (tmp_path / place).mkdir(parents=True)
        shutil.copy(pictures / "red/@0.png", tmp_path / place)
    data = load_labelled(tmp_path)
    assert data.label.tolist() == ["cat", "dog", "cat", "cat"]
    assert data.split.tolist() == ["train", "train", "test", "validation"]
    shutil.copy(pictures / "red/@0.png", tmp_path / "test")
    with pytest.raises(ValueError, match=r"test/@0\.png is not in a class's subfolder"):
        load_labelled(tmp_path)


def test_any_file_name_and_embeddings_of_any_length(tiny, pictures, tmp_path):
    odd = os.fsdecode(b"\xff\n")
    for name in "red", "blue":
        shutil.copytree(pictures / name, tmp_path / "in" / f"{name}{odd}")
    X = 9 * tiny.images(tmp_path / "in")
    result = audit(tmp_path / "in", tmp_path / "out", shortcut="a", embeddings=X, encoder=tiny)
    again = load_classifier(tmp_path / "out").predict_proba(tmp_path / "in", encoder=tiny)
    np.testing.assert_allclose(again.max(axis=1), result.predictions["probability"], atol=1e-3)
