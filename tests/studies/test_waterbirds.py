"""The core study, on the reference embeddings."""

import shutil

import numpy as np
import pytest

from clipdebias import DebiasedProbe, Encoder, LinearProbe, group_report, project_out
from clipdebias.datasets.pools import Pool
from clipdebias.datasets.waterbirds import load_waterbirds
from clipdebias.projection import matched_backgrounds
from clipdebias.studies.waterbirds import Embeddings, Experiment

# Worst-group accuracy that an independent implementation measured, for (RN50, ViT-B-32).
MEASURED = {
    ("zero-shot", None): (37.1, 40.0),
    ("zero-shot, land and water prompts projected out", 2): (37.4, 59.6),
    ("none (ERM head)", None): (60.0, 51.2),
    ("random Places images", 1): (63.4, 52.4),
    ("random Places images", 3): (64.3, 53.0),
    ("random Places images", 10): (65.7, 54.0),
    ("random nature images", 1): (58.5, 51.8),
    ("random nature images", 3): (63.4, 56.4),
    ("random nature images", 10): (72.5, 58.0),
    ("same class", 1): (80.4, 71.1),
    ("same class", 3): (84.7, 75.0),
    ("same class", 10): (84.1, 74.8),
    ("group-reweighted head, C = 10", None): (80.8, 77.1),
    ("group-reweighted head, C = 1", None): (84.4, 82.2),
}


@pytest.fixture(scope="module")
def data(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("waterbirds")
    shutil.copy(shared / "data" / "waterbirds-metadata.csv", root / "metadata.csv")
    return load_waterbirds(root)


def test_the_official_table_is_read(data):
    train = data.split == "train"
    groups = np.char.add(data.label[train], data.background[train])
    assert np.unique(groups, return_counts=True)[1].tolist() == [3498, 184, 56, 1057]
    assert set(data.scene) == {"bamboo_forest", "broadleaf", "lake", "ocean"}
    assert data.place_paths("places", np.array([0]))[0].parts[:3] == ("places", "o", "ocean")


def test_the_study_reproduces_and_its_control_does_nothing(data, reference):
    table = reference.pool_table
    pool = Pool(
        [], np.array(table.background.fillna("places").tolist()), np.array(table.scene.tolist())
    )
    embeddings = Embeddings(reference.images, Encoder(reference.model).texts, reference.pool)
    results = Experiment(data, embeddings, pool, draws=3).run()
    worst = {(r.method, r.k): 100 * r.worst for r in results if r.reports}

    column = ["RN50", "ViT-B-32"].index(reference.model)
    assert {row: worst[row] for row in MEASURED} == pytest.approx(
        {row: figures[column] for row, figures in MEASURED.items()}, abs=3
    )
    erm = worst["none (ERM head)", None]
    assert worst["control: random directions", 10] == pytest.approx(erm, abs=3)
    assert ("same subclass", 1) not in worst  # this pool has no lakes, and no stand-in is named


def test_fitting_on_projected_rows_gains_little(data, reference):
    train, test = data.split == "train", data.split == "test"
    pool_labels = reference.pool_table.background.fillna("")
    draws = matched_backgrounds(
        reference.images, reference.pool, labels=data.background, pool_labels=pool_labels
    )
    clean = project_out(reference.images, draws, normalize=True)

    def worst(fitted_on):
        pred = LinearProbe(C=300).fit(fitted_on[train], data.label[train]).predict(clean[test])
        return group_report(data.label[test], pred, attribute=data.background[test]).worst

    assert worst(reference.images) > worst(clean) + 0.1


def test_the_debiased_probe_needs_no_group_labels(data, reference):
    train, held = data.split == "train", data.split == "validation"

    def worst(background):
        head = DebiasedProbe().fit(
            reference.images[train], data.label[train], background=background
        )
        pred = head.predict(reference.images[held])
        return group_report(data.label[held], pred, attribute=data.background[held]).worst

    assert worst(reference.train_backgrounds) > 0.8
    assert worst(np.random.default_rng(0).permutation(reference.train_backgrounds)) < 0.7
