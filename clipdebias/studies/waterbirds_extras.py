"""Smaller tables for a benchmark with a background shortcut."""

from collections.abc import Iterator

import numpy as np

from clipdebias import probes
from clipdebias._utils.labels import encode_labels, group_codes, group_members
from clipdebias.demonstrations import select_exemplars
from clipdebias.metrics import attribute_sufficiency, prediction_changes
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.results import frame_rows, section

_SHOTS = 8  # for each class


def changes(
    data: Benchmark, classes: dict[str, np.ndarray], masked: np.ndarray | None
) -> Iterator[str]:
    """Zero-shot predictions with and without the background."""
    X, label, attribute = data.rows(data.test)
    estimated = data.parts.foreground[data.test] if data.parts else None
    for how, without in ("masks or boxes", masked), ("`separate`", estimated):
        if without is not None:
            table = prediction_changes(X, without, classes, label, attribute=attribute).table
            title = f"Zero-shot, with the background removed by {how}"
            yield section(title, frame_rows(table, "group"), "No label is used to fit or select.")


def sufficiency(data: Benchmark) -> str:
    X, train, rows = data.X[data.test], data.rows(data.train), []
    for name, labels, head in (
        ("ERM", "class", probes.LinearProbe()),
        ("TE-D's baseline", "class", probes.MLPProbe(epochs=5)),
        ("TE-D", "class", probes.TED(epochs=5)),
        ("Backdoor", "groups", probes.Backdoor()),
        ("DebiasedProbe", "groups", probes.DebiasedProbe()),
    ):
        fitted = data.fit(head) if labels == "groups" else head.fit(*train[:2])
        result = data.score(name, [fitted.predict(X)], fit=labels, select=labels)
        score = attribute_sufficiency(fitted, X, train=train)
        rows.append(result.cells(Sufficiency=f"{score:.2f}"))
    return section("Sufficiency of the background", rows)


def exemplars(data: Benchmark, classes: dict[str, np.ndarray], draws: int) -> str:
    """Few-shot prototypes from chosen training images, against random ones."""
    X, label, attribute = data.rows(data.train)
    codes, rows = encode_labels(label, "label")[1], []

    def predict(chosen: np.ndarray) -> np.ndarray:
        return probes.ZeroShotClassifier().fit(X[chosen], label[chosen]).predict(data.X[data.test])

    for fit, given in ("class", None), ("groups", attribute):
        members = group_members(codes if given is None else group_codes(codes, given))
        k = _SHOTS * len(classes) // len(members)
        rngs = map(np.random.default_rng, range(draws))
        drawn = (np.concatenate([rng.permutation(m)[:k] for m in members]) for rng in rngs)
        chosen = select_exemplars(X, label, classes, k, attribute=given)
        quota = "class" if given is None else "group"
        rows.append(data.score(f"random, by {quota}", map(predict, drawn), k, fit=fit).cells())
        rows.append(data.score(f"by concept and {quota}", [predict(chosen)], k, fit=fit).cells())
    return section("Few-shot exemplars", rows)
