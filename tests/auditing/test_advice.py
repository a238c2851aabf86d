"""What the report says to do, and what the classifier says of images that it does not know."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clipdebias import audit, load_classifier


@pytest.fixture(scope="module")
def audited(planted, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("audit"), planted.train
    audit(data.X[:1000], folder, label=data.y[:1000], attribute={"place": data.attribute[:1000]})
    return folder


def test_the_images_to_collect_are_the_exceptions(audited, planted):
    y, place = planted.train.y[:1000], planted.train.attribute[:1000]
    wanted = pd.read_csv(audited / "collect.csv").sort_values("label")
    assert wanted[["label", "value"]].to_numpy().tolist() == [[0, 1], [1, 0]]
    assert wanted["have"].tolist() == np.bincount(y[y != place]).tolist()
    quarter = np.maximum(100, np.bincount(y[y == place]) / 4)
    assert (wanted["have"] + wanted["add"] - quarter).between(0, 10).all()
    assert set(pd.read_csv(audited / "exceptions.csv")["path"]) == set(np.flatnonzero(y != place))


@pytest.mark.parametrize("wrong", [0, 40])
def test_wrong_labels_are_listed_and_right_ones_are_not(wrong):
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    X = rng.standard_normal((900, 40)) + 6 * np.eye(40)[y]
    listed = audit(X, label=(y + (np.arange(900) < wrong)) % 3).findings.advice.wrong_labels
    assert set(listed.index) <= set(range(wrong))
    assert len(listed) >= 0.7 * wrong
    assert listed["likely_label"].astype(int).tolist() == y[listed.index.astype(int)].tolist()


def test_a_list_that_the_user_added_to_is_not_replaced(planted, tmp_path):
    result = audit(planted.test.X[:100], tmp_path, label=planted.test.y[:100])
    (tmp_path / "copies.csv").write_text("path,label,split,copy_set,checked\n")
    with pytest.raises(FileExistsError, match=r"copies\.csv exists"):
        result.save(tmp_path)
    with pytest.raises(FileExistsError, match="is the input"):
        audit(tmp_path / "predictions.csv", tmp_path)


def test_only_rows_from_elsewhere_are_unfamiliar(audited, planted, run, tmp_path):
    later, classifier = planted.test, load_classifier(audited)
    flags = classifier.unfamiliar_from_embeddings(later.X)
    assert max(flags.mean(), flags[later.y != later.attribute].mean()) < 0.05
    np.save(
        tmp_path / "new.npy", np.vstack([later.X[:100], later.X[:100] + 3 * (np.arange(16) > 7)])
    )
    run("predict", audited, tmp_path / "new.npy", "--out", tmp_path / "new.csv")
    table = pd.read_csv(tmp_path / "new.csv")
    assert table["unfamiliar"][:100].tolist() == flags[:100].tolist()
    assert table["unfamiliar"][100:].mean() > 0.9
    expected = classifier.proba_from_embeddings(later.X[:100], encoder=None)
    np.testing.assert_allclose(table[["probability_0", "probability_1"]][:100], expected, atol=1e-6)


def test_a_version_1_classifier_leaves_the_column_empty(run, tmp_path, monkeypatch):
    monkeypatch.setattr("clipdebias._utils.blocks._BLOCK_VALUES", 6)  # so that it takes two blocks
    np.save(tmp_path / "new.npy", np.eye(4))
    old = Path(__file__).parents[1] / "formats/audit-1"
    run("predict", old, tmp_path / "new.npy", "--out", tmp_path / "new.csv")
    table = pd.read_csv(tmp_path / "new.csv")
    assert table["unfamiliar"].isna().all()
    np.testing.assert_allclose(table.iloc[:, -1], [0.916104, 0.579081, 0.607925, 0.571732])


def test_the_page_asks_its_three_questions_and_then_compares(audited):
    page = (audited / "report.html").read_text("utf-8")
    parts = "Is there a shortcut?", "What is it?", "What should I do?", "How the methods compare"
    assert sorted(parts, key=page.index) == list(parts)
    assert json.loads((audited / "results.json").read_text())["summary"][1] in page
