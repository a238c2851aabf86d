"""`clipdebias bench colored-mnist`: LNL's protocol, and causal balancing's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from clipdebias.datasets.biasing import colour_digits, red_green_digits
from clipdebias.datasets.mnist import load_mnist
from clipdebias.probes import LNL, CausalBalancing, LinearProbe
from clipdebias.studies.results import percent, section

Digits = tuple[np.ndarray, np.ndarray]
_PUBLISHED = {  # Kim et al. (2019), by variance: baseline, greyscale, LNL
    0.02: (40.6, 83.7, 81.9),
    0.03: (60.0, 90.0, 91.4),
    0.04: (73.3, 93.3, 94.1),
    0.05: (84.5, 96.0, 96.2),
}
# Chosen on training digits that were held out and coloured at random.
_TRAINING = {
    "batch_size": 128,
    "learning_rate": 3e-3,
    "weight_decay": 1e-4,
    "adversary_decay": 1e-3,
}
_ENTROPY, _REVERSAL = 1.0, 3.0


def bench_mnist(
    root: Path,
    tables: Sequence[str],
    variances: Sequence[float],
    limit: int | None,
    epochs: int,
    seeds: int,
) -> Iterator[str]:
    train, test = (load_mnist(root, part, limit) for part in ("train", "test"))
    if "lnl" in tables:
        yield from (_lnl(train, test, variance, epochs, seeds) for variance in variances)
    if "balancing" in tables:
        yield _balancing(train, test, seeds)


def small_cnn(seed: int) -> nn.Module:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 6 * 6, 64), nn.LayerNorm(64)),
        )


def _lnl(train: Digits, test: Digits, variance: float, epochs: int, seeds: int) -> str:
    hues = np.random.default_rng(0).integers(10, size=len(test[1]))
    biased, fair = colour_digits(*train, variance), colour_digits(test[0], hues, variance, seed=1)
    lure = (test[1] + 1 + hues % 9) % 10
    recoloured = colour_digits(test[0], lure, 1e-6).images
    published = [*map(str, _PUBLISHED.get(variance, ("", "", "")))]

    rows = []
    for name, view, entropy, reversal, figure in (
        ("baseline", np.asarray, 0.0, 0.0, published[0]),
        ("greyscale input", _grey, 0.0, 0.0, published[1]),
        ("gradient reversal alone", np.asarray, 0.0, _REVERSAL, ""),
        ("LNL", np.asarray, _ENTROPY, _REVERSAL, published[2]),
        ("LNL, class-conditional", np.asarray, _ENTROPY, _REVERSAL, ""),
    ):
        accuracies, lured = [], []
        for seed in range(seeds):
            head = LNL(small_cnn(seed), entropy=entropy, reversal=reversal, epochs=epochs)
            head.set_params(random_state=seed, conditional="conditional" in name, **_TRAINING)
            head.fit(view(biased.images), train[1], attribute=biased.bins)
            accuracies.append(head.score(view(fair.images), test[1]))
            lured.append(head.score(view(recoloured), lure))
        fit = "class and colour" if reversal else "class"
        cells = {"Accuracy": percent(accuracies), "Follows the colour": percent(lured)}
        rows.append({"Method": name, **cells, "Published": figure, "Fit": fit})
    return section(
        f"Colored MNIST, variance {variance}",
        rows,
        f"Percent, on {len(hues):,} test digits in random colours, after {epochs} epochs on "
        f"{len(train[1]):,} digits; {seeds} seed(s).",
        "Settings are fixed, and no label is used to predict.",
        "Follows the colour: how often a digit, recoloured as another, is named as that one.",
    )


def _grey(images: np.ndarray) -> np.ndarray:
    luminance = np.tensordot(images, np.array([0.299, 0.587, 0.114], np.float32), (1, 0))
    return np.repeat(luminance[:, None], 3, axis=1)


def _balancing(train: Digits, test: Digits, seeds: int) -> str:
    def flat(digits: np.ndarray, labels: np.ndarray, agreement: float, seed: int) -> tuple:
        images, y, colour = red_green_digits(digits[:, ::2, ::2], labels, agreement, seed)
        return images.reshape(len(y), -1), y, colour

    halves = (flat(train[0][e::2], train[1][e::2], rho, e) for e, rho in enumerate((0.9, 0.8)))
    X, y, colour = map(np.concatenate, zip(*halves, strict=True))
    environment = np.arange(len(y)) >= len(train[1][::2])
    reversed_, fair = flat(*test, 0.1, 2), flat(*test, 0.5, 3)

    def row(name: str, heads: list, agreements: list, fit: str) -> dict[str, str]:
        return {
            "Method": name,
            "Colour agrees in batches": percent(agreements),
            "Test, colour reversed": percent(head.score(*reversed_[:2]) for head in heads),
            "Test, colour random": percent(head.score(*fair[:2]) for head in heads),
            "Fit": fit,
        }

    rows = [row("ERM", [LinearProbe(C=0.01).fit(X, y)], [np.mean(y == colour)], "class")]
    for name, labels in ("environment", environment), ("attribute", colour):
        given: dict[str, Any] = {name: labels}
        heads = [CausalBalancing(epochs=5, random_state=s).fit(X, y, **given) for s in range(seeds)]
        agreements = [(y == colour)[np.concatenate(list(head.sampler()))].mean() for head in heads]
        rows.append(row(f"causal balancing, by {name}", heads, agreements, f"class and {name}"))
    return section(
        "Colored MNIST in two environments",
        rows,
        "Percent, for linear heads on pixels. A quarter of the labels are wrong, so 75 is the best "
        "possible. Colour agrees with 90% and 80% of the labels in the two training environments.",
    )
