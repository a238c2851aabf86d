import csv
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from clipdebias import Encoder, audit, group_report, load_classifier
from clipdebias.discovery import clues, concepts, naming, vocabulary
from tests.discovery.test_finding import draw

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
        (500, 1, "confounded"),
    ],
)
def test_the_verdict_follows_the_data(count, agreement, verdict, draw_planted):
    data = draw_planted(count, agreement, seed=0)
    findings = audit(data.X, label=data.y, attribute=data.attribute).findings
    assert findings.verdict == verdict
    assert not findings.estimated
    assert (findings.after.worst > findings.before.worst + 0.25) == (verdict == "shortcut")
    assert ("Collect images" in findings.summary()[2]) == (verdict == "confounded")


def test_a_correlate_that_the_classifier_ignores_is_harmless(planted):
    X = planted.train.X + np.outer(planted.train.y, 10 * np.eye(16)[0])
    findings = audit(X, label=planted.train.y, attribute=planted.train.attribute).findings
    assert (findings.verdict, findings.shortcuts) == ("no shortcut", [])
    assert [(one.name, one.strength[0] > 0.85) for one in findings.harmless] == [
        ("attribute", True)
    ]


def test_a_pull_too_slight_to_cause_errors_is_still_removed():
    X, y, (has,) = draw(400, gap=4, agreements=[0.97], seed=1)
    X[:, -1] -= 4 * has
    result, plain = (audit(X, label=y, attribute=has, method=name) for name in ("blend", "plain"))
    assert [one.is_felt for one in result.findings.harmless] == [True]
    ours, theirs = (np.diff(r.classifier.weights, axis=0)[0] for r in (result, plain))
    assert abs(ours[-1] / ours[0]) < 0.3 * abs(theirs[-1] / theirs[0])


def worst_group(classifier, data):
    answers = classifier.proba_from_embeddings(data.X, encoder=None).argmax(axis=1)
    return group_report(data.y, answers, attribute=data.attribute).worst


@pytest.mark.parametrize("method", ["blend", "whole", "DebiasedProbe", "dfr", "LEACE", "GroupDRO"])
def test_a_shortcut_that_nobody_named_is_removed(method, planted):
    result = audit(planted.train.X, label=planted.train.y, method=method)
    assert result.classifier.method.casefold() == method.casefold()
    assert worst_group(result.classifier, planted.test) > (0.8 if method == "blend" else 0.6)


@pytest.mark.parametrize("option", [{"method": "plain"}, {"ignore": "Hidden concept"}])
def test_it_stays_if_the_user_says_so(option, planted):
    result = audit(planted.train.X, label=planted.train.y, **option)
    assert result.findings.verdict == ("shortcut" if "method" in option else "no shortcut")
    assert worst_group(result.classifier, planted.test) < 0.45


def test_an_unknown_method_or_one_without_its_input_is_refused(planted):
    with pytest.raises(ValueError, match="method must be one of blend"):
        audit("anything", method="best")
    with pytest.raises(ValueError, match="'prompts' needs a model"):
        audit(planted.test.X[:100], label=planted.test.y[:100], method="prompts")


def test_figures_are_out_of_fold_and_the_classifier_is_refitted():
    rng = np.random.default_rng(0)
    result = audit(rng.standard_normal((200, 150)), label=rng.integers(2, size=200))
    rows = result.predictions
    assert result.findings.verdict == "no shortcut"
    assert result.findings.after.plain_average == (rows["held_out_label"] == rows["truth"]).mean()
    assert (
        result.findings.after.plain_average < 0.62 < 0.75 < (rows["label"] == rows["truth"]).mean()
    )


def test_test_labels_play_no_part_in_the_classifier(planted):
    data, split = planted.train, np.arange(4000) % 3
    some = np.where(np.arange(4000) < 3000, data.attribute, np.nan)
    first, second, third = (
        audit(data.X, label=label, attribute=some, split=split)
        for label in (
            data.y,
            *(np.where(split == 2, other, data.y) for other in (1 - data.y, None)),
        )
    )
    for other in second, third:
        np.testing.assert_array_equal(first.classifier.weights, other.classifier.weights)
    assert first.findings.after.plain_average > 0.7 > second.findings.after.plain_average
    assert (first.findings.scored_on, third.findings.scored_on) == ("test", "folds")
    assert third.predictions["label"].equals(first.predictions["label"])


def test_copies_share_a_fold_or_are_reported():
    rng = np.random.default_rng(0)
    X, label = np.tile(rng.standard_normal((100, 200)), (2, 1)), np.tile(np.arange(100) % 2, 2)
    findings = audit(X, label=label).findings
    assert findings.before.plain_average < 0.65  # a copy in another fold would give it away
    assert (len(findings.advice.copies), findings.advice.crossing, findings.advice.conflicting) == (
        200,
        [],
        [],
    )
    label[0], split = 1, ["train"] * 160 + ["Test "] * 40
    findings = audit(X, label=label, split=split).findings
    assert len(findings.advice.crossing) == 40
    assert findings.advice.conflicting == [[("0", "1"), ("100", "0")]]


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
    pd.testing.assert_frame_equal(new.iloc[:, :3], ours[["path", "label", "probability"]])
    loaded = load_classifier(out).predict(ours["path"])
    assert loaded.tolist() == ours["label"].str.removeprefix("'").tolist()
    results = json.loads((out / "results.json").read_text())
    assert results["groups_are_estimates"] == ("--shortcut" in hint)
    assert ("attribute" in results["grouped_by"]) == bool(hint[0])
    assert results["settings"]["encoder"]["model"] == tiny_model


def test_labels_stay_text_and_the_page_needs_no_network(tiny, pictures, tmp_path):
    result = audit(pictures / "t.csv", tmp_path, subject="dot", encoder=tiny)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, a: tags.append(dict(a)), texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8") + result._repr_html_())
    assert sum(NAMES[1] in text for text in texts) >= 2
    assert all(tag.get("src", "data:").startswith("data:") and "href" not in tag for tag in tags)
    assert not any("onerror" in tag for tag in tags)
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


def test_any_file_name_and_embeddings_of_any_length(tiny, pictures, tmp_path):
    odd = os.fsdecode(b"\xff\n")
    for name in "red", "blue":
        shutil.copytree(pictures / name, tmp_path / "in" / f"{name}{odd}")
    X = 9 * tiny.images(tmp_path / "in")
    result = audit(tmp_path / "in", tmp_path / "out", shortcut="a", embeddings=X, encoder=tiny)
    again = load_classifier(tmp_path / "out").predict_proba(tmp_path / "in", encoder=tiny)
    np.testing.assert_allclose(again.max(axis=1), result.predictions["probability"], atol=1e-3)


def test_bad_files_are_named_together_or_skipped(run, tiny_model, pictures, tmp_path):
    shutil.copytree(pictures, tmp_path / "in", ignore=shutil.ignore_patterns("*.csv"))
    for name in "red/@0.png", "blue/@1.png":
        (tmp_path / "in" / name).write_text("<html>")
    command = "audit", tmp_path / "in", "--out", tmp_path / "out", "--model", tiny_model
    assert all(name in run(*command) for name in ("red/@0.png", "blue/@1.png", "--skip-bad"))
    assert "Read 60 pictures" in run(*command, "--skip-bad")
    assert len(json.loads((tmp_path / "out/results.json").read_text())["skipped"]) == 2
    assert len(pd.read_csv(tmp_path / "out/predictions.csv")) == 58


@pytest.mark.parametrize(("left", "framing"), [(2, "whole"), (42, "crop")])
def test_oblong_pictures_are_fitted_in_whole_if_that_scores_better(left, framing, tiny, tmp_path):
    rng = np.random.default_rng(0)
    for row in range(80):
        pixels = rng.integers(100, 140, (32, 96, 3), np.uint8)
        pixels[4:28, left : left + 12, 2 * (row % 2)] = 255
        (tmp_path / "in" / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "in" / "ab"[row % 2] / f"{row}.png")
    truth = audit(tmp_path / "in", tmp_path / "out", encoder=tiny).predictions["truth"]
    classifier = load_classifier(tmp_path / "out")
    assert classifier.encoder.get("framing", "crop") == framing
    for encoder in None, tiny:
        assert (classifier.predict(tmp_path / "in", encoder=encoder) == truth).mean() > 0.95


def check_audit(model, pictures, has_subject):
    encoder = Encoder(model, cache=False)
    few = pd.read_csv(pictures / "t.csv")[:12].assign(path=lambda t: f"{pictures}/" + t["path"])
    result = audit(few, encoder=encoder)
    assert any("cannot tell a subject" in note for note in result.findings.notes) != has_subject
    assert (
        result.classifier.predict(few["path"], encoder=encoder) == result.predictions["label"]
    ).all()


def test_every_family_of_tower_is_audited(other_family, pictures):
    check_audit(other_family, pictures, has_subject=False)


def test_siglip_is_audited(siglip2, pictures, monkeypatch):
    # Its text tower is slow, so it gets a short vocabulary.
    for module in concepts, naming:
        monkeypatch.setattr(module, "WORDS", vocabulary.WORDS[:8])
    monkeypatch.setattr(clues, "PROMPTS", vocabulary.PROMPTS[:8])
    check_audit(siglip2, pictures, has_subject=True)


def test_a_version_1_audit_still_opens_and_is_written_over(planted, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/audit-1", tmp_path / "old")
    old = load_classifier(tmp_path / "old").proba_from_embeddings(np.eye(4), encoder=None)
    np.testing.assert_allclose(old[:, 1], [0.91610417, 0.57908083, 0.60792505, 0.5717323], 1e-6)
    audit(planted.test.X[:200], tmp_path / "old", label=planted.test.y[:200])
    assert json.loads((tmp_path / "old/results.json").read_text())["format_version"] == 2


def test_a_version_2_audit_still_opens():
    classifier, X = load_classifier(Path(__file__).parents[1] / "formats/audit-2"), np.eye(2, 16)
    shares = classifier.proba_from_embeddings(X, encoder=None)[:, 1]
    np.testing.assert_allclose(shares, [0.77579835, 0.42221278], 1e-5)
    assert classifier.unfamiliar_from_embeddings(X * [[1], [50]]).tolist() == [False, True]


@pytest.mark.parametrize(
    "damage", [{"weights": np.full((2, 4), np.nan)}, {"intercepts": np.zeros(3)}, {"settings": "{"}]
)
def test_a_damaged_classifier_is_refused(damage, tmp_path):
    with np.load(Path(__file__).parents[1] / "formats/audit-1/classifier.npz") as arrays:
        np.savez(tmp_path / "classifier.npz", **dict(arrays) | damage)
    with pytest.raises(ValueError, match=r"classifier\.npz is damaged"):
        load_classifier(tmp_path)
