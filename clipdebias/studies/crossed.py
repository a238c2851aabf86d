"""`bench dogs-cats` and `bench faces`: train with a bias, then test with and against it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from clipdebias._utils.labels import capped_sample, encode_labels, group_codes, stratified_folds
from clipdebias._utils.threads import chunks
from clipdebias.datasets.biasing import age_labels, brightness_labels, resample
from clipdebias.datasets.utkface import load_utkface
from clipdebias.encoding.decoding import as_seen
from clipdebias.encoding.encoder import Encoder
from clipdebias.io.reading import load_labelled
from clipdebias.metrics import group_report
from clipdebias.probes import LNL
from clipdebias.studies.results import percent, section

_BASELINE = {"entropy": 0.0, "reversal": 0.0}
_METHODS: dict[str, dict] = {
    "baseline": _BASELINE,
    "greyscale input": _BASELINE,
    "gradient reversal alone": {"entropy": 0.0},
    "LNL, published form": {"conditional": False, "entropy": 0.01, "reversal": 0.1},
    "LNL, class-conditional": {},
}


def bench_dogs_cats(encoder: Encoder, root: Path, minority: float, seeds: int) -> Iterator[str]:
    photos = load_labelled(root)
    shade = brightness_labels(photos.paths)
    paths, animal = np.array(photos.paths)[shade != ""], np.asarray(photos.label)[shade != ""]
    views = _embed(encoder, paths.tolist())
    yield _table(
        "Dog or cat, biased by brightness", views, animal, shade[shade != ""], minority, seeds
    )


def bench_faces(
    encoder: Encoder, root: Path, minority: float, seeds: int, limit: int
) -> Iterator[str]:
    faces = load_utkface(root)
    faces = faces.assign(age=age_labels(faces["age"].to_numpy())).query("age != ''")
    groups = faces.groupby(["gender", "age"]).ngroup().to_numpy()
    faces = faces.iloc[capped_sample(groups, limit, np.random.RandomState(0))]
    views = _embed(encoder, faces["path"].tolist())
    gender, age = faces["gender"].to_numpy(str), faces["age"].to_numpy(str)
    yield _table("Gender, biased by age", views, gender, age, minority, seeds)
    yield _table("Age, biased by gender", views, age, gender, minority, seeds)


def _embed(encoder: Encoder, paths: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """In colour and in grey."""
    greys = ([_in_grey(path) for path in some] for some in chunks(paths, 512))
    return encoder.images(paths), np.concatenate([encoder.images(some) for some in greys])


def _in_grey(path: str) -> Image.Image:
    with Image.open(path) as image:
        return as_seen(image).convert("L")


def _table(
    title: str,
    views: tuple[np.ndarray, np.ndarray],
    label: np.ndarray,
    bias: np.ndarray,
    minority: float,
    seeds: int,
) -> str:
    groups = group_codes(encode_labels(label, "label")[1], bias)
    test = stratified_folds(groups, 3, np.random.RandomState(0)) == 0
    pool, rows = np.flatnonzero(~test), []
    # Each class goes with one value of the bias, and then with the other.
    trainings = [pool[resample(label[pool], bias[pool], rho)] for rho in (1 - minority, minority)]
    for name, settings in _METHODS.items():
        X, against, fair = views[name == "greyscale input"], [], []
        for seed, train in enumerate(trainings * seeds):
            head = LNL(random_state=seed, **settings).fit(
                X[train], label[train], attribute=bias[train]
            )
            report = group_report(label[test], head.predict(X[test]), attribute=bias[test])
            is_rare = np.bincount(groups[train], minlength=4) < len(train) / 4
            against.append(report.accuracies[is_rare].mean())
            fair.append(report.group_mean)
        fit = "class" if settings is _BASELINE else "groups"
        rows.append(
            {
                "Method": name,
                "Against the bias": percent(against),
                "Unbiased": percent(fair),
                "Fit": fit,
            }
        )
    return section(
        title,
        rows,
        f"Percent, on {test.sum():,} test images, over both directions of the bias and {seeds} "
        f"seed(s). Of about {len(trainings[0])} training images, {minority:.0%} go against it. "
        "Settings are fixed, and no label is used to predict.",
    )
