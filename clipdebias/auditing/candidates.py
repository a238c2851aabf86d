"""The classifiers that an audit compares: those that its labels allow."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from clipdebias._utils.labels import group_codes
from clipdebias.auditing.shortcut import Shortcut
from clipdebias.encoding.encoder import Encoder
from clipdebias.probes import DFR, DebiasedProbe, DebiasedZeroShot, LinearProbe, ZeroShotClassifier

PLAIN = "plain probe (ERM)"
_FEWEST_FOR_DFR = 20  # rows in the smallest group, to which it cuts all the others


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    head: Any  # linear, and fitted on class codes
    features: str
    fit_labels: str


def fit_candidates(
    features: dict[str, np.ndarray],
    names: np.ndarray,
    classes: np.ndarray,
    shortcut: Shortcut,
    train: np.ndarray,
    encoder: Encoder | None,
    seed: int,
) -> list[Candidate]:
    """Fit each on the training rows. The plain probe is first, so that it wins a tie."""
    X, y, values = features["whole"][train], classes[train], shortcut.values[train]
    labels = "class"
    if shortcut.source == "attribute":
        labels = "class and some attributes" if shortcut.estimated else "class and attribute"

    def supervised() -> Iterator[Candidate]:
        yield Candidate(PLAIN, LinearProbe(random_state=seed).fit(X, y), "whole", "class")
        head = LinearProbe(balance="groups", random_state=seed).fit(X, y, attribute=values)
        yield Candidate("group-reweighted probe", head, "whole", labels)
        if np.bincount(group_codes(y, values)).min() >= _FEWEST_FOR_DFR:
            head = DFR(random_state=seed).fit(X, y, attribute=values)
            yield Candidate("sparse heads on balanced subsamples", head, "whole", labels)
        for kind in "whole", "foreground":
            if kind in features:
                head = DebiasedProbe(random_state=seed).fit(
                    features[kind][train], y, attribute=values
                )
                name = "DebiasedProbe" + (" on the subject" if kind == "foreground" else "")
                yield Candidate(name, head, kind, labels)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of small groups, which the report lists
        candidates = list(supervised())
    # Prompts are made of the labels, so labels such as 0 and 1 allow no zero-shot classifier.
    if encoder is not None and all(re.search(r"[^\W\d_]{2}", name) for name in names):
        prompts = encoder.texts([f"a photo of a {name.replace('_', ' ')}" for name in names])
        head = ZeroShotClassifier(prompts).fit()
        candidates.append(Candidate("zero-shot", head, "whole", "none"))
        if "debiased" in features:
            with suppress(ValueError):  # if its prompts find no image of some class
                rows, backgrounds = features["debiased"][train], features["background"][train]
                taught = DebiasedZeroShot(prompts, random_state=seed).fit(
                    rows, background=backgrounds
                )
                candidates.append(Candidate("DebiasedZeroShot", taught, "debiased", "none"))
    return candidates
