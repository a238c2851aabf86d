"""`clipdebias bench planted`: any subjects, pasted on scenes that nearly give them away."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from clipdebias.datasets.planted import pasted_on_scenes
from clipdebias.encoding.encoder import Encoder
from clipdebias.io.names import SPLITS
from clipdebias.io.reading import load_labelled
from clipdebias.probes import DebiasedProbe, LinearProbe, tune
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.leaderboard import STRENGTHS
from clipdebias.studies.results import section

_AGREEMENT = 0.9
_SHARES = (0.5, 0.15, 0.35)  # of the photos and of the pictures, in each split


def bench_planted(
    encoder: Encoder, root: Path, scenes: Path, subject: str, count: int
) -> Iterator[str]:
    sources = _by_split(root), _by_split(scenes)
    agreements = _AGREEMENT, *[1 / len(sources[0][0])] * 2
    sets = [
        pasted_on_scenes(sources[0][i], sources[1][i], round(count * share), agreements[i], seed=i)
        for i, share in enumerate(_SHARES)
    ]
    images = [image for one in sets for image in one.images]
    parts, close_ups = (
        encoder.separate(images, subject=subject),
        encoder.close_ups(images, subject=subject),
    )
    label, background = (
        np.concatenate([getattr(s, n) for s in sets]) for n in ("label", "background")
    )
    split = np.repeat(SPLITS, [len(one.images) for one in sets])

    rows = []
    for kind, vectors in {
        "whole": parts.whole,
        "foreground": parts.foreground,
        "with close-ups": np.hstack([parts.whole, close_ups]),
    }.items():
        data = Benchmark(vectors, label, background, split)
        (X, y, scene), validation = data.rows(data.train), data.rows(data.validation)
        reweighted = LinearProbe(balance="groups")
        for name, head, fit, select in (
            ("ERM", LinearProbe().fit(X, y), "class", "class"),
            (
                "reweighting",
                tune(reweighted, STRENGTHS, X, y, validation=validation, attribute=scene),
                "groups",
                "groups (validation)",
            ),
            (
                "DebiasedProbe",
                DebiasedProbe().fit(X, y, background=parts.background[data.train]),
                "class",
                "class",
            ),
        ):
            runs = [head.predict(data.X[data.test])]
            rows.append(data.score(f"{name}, {kind}", runs, fit=fit, select=select).cells())
    pairs = ", ".join(f"{a} on {b}" for a, b in zip(sources[0][0], sources[1][0], strict=True))
    yield section(
        "A planted background",
        rows,
        f"Percent. {_AGREEMENT:.0%} of {data.train.sum():,} training pictures are {pairs}. The "
        f"{data.test.sum():,} test pictures are even, and made of other photos.",
    )


def _by_split(folder: Path) -> list[dict[str, list[str]]]:
    """For each split, each class's files."""
    photos, rng = load_labelled(folder), np.random.default_rng(0)
    splits: list[dict[str, list[str]]] = [{} for _ in _SHARES]
    for name in np.unique(np.asarray(photos.label)).tolist():
        files = rng.permutation(np.array(photos.paths)[photos.label == name])
        if len(files) < 10:
            raise ValueError(f"{folder} needs ten photos or more of {name}")
        ends = (np.cumsum(_SHARES)[:-1] * len(files)).astype(int)
        for split, part in zip(splits, np.split(files, ends), strict=True):
            split[name] = part.tolist()
    return splits
