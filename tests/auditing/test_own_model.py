"""`predictions=` finds what another model leans on, and is silent about its honest errors."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from clipdebias import audit


def draw(classes=2, agreement=0.5, seed=0, count=1200):
    """Rows with two hidden attributes, and an honest model's scores for them."""
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    has, other = (y == 0) == (rng.random(count) < agreement), rng.random(count) < 0.5
    X = rng.standard_normal((count, 24)) + 2.5 * np.eye(24)[y]
    X[:, -2:] += 8 * np.column_stack([other, has])
    return X, y, has, X[:, :classes] + 0.5 * rng.standard_normal((count, classes))


@pytest.mark.parametrize(
    ("classes", "agreement", "form"),
    [(2, 0.5, "labels"), (2, 0.5, "probabilities"), (6, 0.5, "labels"), (2, 0.1, "probabilities")],
)
def test_a_lean_is_found_in_even_or_reversed_data(classes, agreement, form):
    X, y, has, scores = draw(classes, agreement)
    scores[:, 0] += 4 * has - 2
    answers = scores.argmax(axis=1) if form == "labels" else softmax(scores, axis=1)
    findings = audit(X, label=y, predictions=answers).findings
    (found,) = findings.shortcuts
    assert findings.headline == "A shortcut was found in your model: hidden concept."
    is_level = found.values == found.levels.index(found.level)
    assert (is_level == (has if found.common_in == ["0"] else ~has)).mean() > 0.99
    tally = findings.tallies[found]["your model"]
    having, lacking = tally.shares(0) if found.common_in == ["0"] else tally.shares(1)[::-1]
    is_right = scores.argmax(axis=1) == y
    assert having.right / having.count == pytest.approx(is_right[has & (y == 0)].mean(), abs=0.02)
    assert lacking.interval[0] < is_right[~has & (y == 0)].mean() < lacking.interval[1] < 0.8
    assert findings.after.worst > findings.model.report.worst + 0.1
    first = findings.advice.exceptions.query("label == '0'").index[:10]
    assert not (has | is_right)[first].any()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["honest", "random", "hard", "harder with it", "perfect"])
def test_other_errors_raise_no_alarm(kind, seed):
    X, y, has, scores = draw(seed=seed)
    chance = np.random.default_rng(seed + 10).random(len(y))
    margins = (X[:, 1] - X[:, 0]) * (2 * y - 1)
    is_wrong = {
        "honest": scores.argmax(axis=1) != y,
        "random": chance < 0.25,
        "hard": margins < np.quantile(margins, 0.2),
        "harder with it": has & (chance < 0.4),
        "perfect": chance < 0,
    }[kind]
    columns = {"dark": has, "idle": np.arange(len(y)) % 7}
    findings = audit(X, label=y, attribute=columns, predictions=y ^ is_wrong).findings
    assert findings.verdict == "no shortcut"
    assert [one.name for one in findings.harder] == ["dark"] * (kind == "harder with it")


def test_a_model_that_resists_biased_data_is_cleared():
    X, y, _, scores = draw(agreement=0.92)
    assert audit(X, label=y).findings.verdict == "shortcut"
    findings = audit(X, label=y, predictions=scores).findings
    assert (findings.verdict, len(findings.harmless)) == ("no shortcut", 1)


def test_only_held_out_answers_count_and_the_classifier_learns_nothing_from_them():
    X, y, has, scores = draw(3)
    split = np.where((np.arange(len(y)) < 600) | (y == 2), "train", "test")
    answers = np.where(split == "train", y, (scores + np.outer(4 * has - 2, [1, 0, 0])).argmax(1))
    told, untold = (audit(X, label=y, split=split, predictions=given) for given in (answers, None))
    assert (told.findings.verdict, untold.findings.verdict) == ("shortcut", "no shortcut")
    assert told.findings.model.report.counts.sum() == told.findings.after.counts.sum() == 400
    np.testing.assert_array_equal(told.classifier.weights, untold.classifier.weights)


def test_the_command_names_a_column_and_fails_on_request(run, tmp_path):
    X, y, has, scores = draw(count=400)
    answers = (scores + np.outer(4 * has - 2, [1, 0])).argmax(axis=1)
    columns = {"label": y, "site": has, "guess": answers, "correct": answers == y, "right": y}
    np.savez(tmp_path / "rows.npz", embeddings=X, **columns)
    command = "audit", tmp_path / "rows.npz", "--out", tmp_path / "out", "--predictions"
    assert "in your model: site." in run(*command, "guess", "--ignore", "right")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [one["name"] for one in results["shortcuts"] + results["harder"]] == ["site"]
    assert results["model"]["average"] == (answers == y).mean()
    assert results["shortcuts"][0]["accuracy"]["your model"]["with"]["images"] in (
        has.sum(),
        (~has).sum(),
    )
    assert len(pd.read_csv(tmp_path / "out/exceptions.csv")) == (has != (y == 0)).sum()
    assert run(*command, "guess", "--fail-on", "shortcut") == 3
    assert "No shortcut" in run(*command, "right", "--fail-on", "shortcut", "--ignore", "guess")
