"""The background as a suspect: the class whose usual backgrounds each image's is most like."""

from collections.abc import Iterator

import numpy as np

from clipdebias._utils.labels import capped_sample
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import FEWEST_AGAINST
from clipdebias.discovery.folds import NEVER_SEEN, cross_fit, discriminant, head_of
from clipdebias.discovery.naming import Namer
from clipdebias.discovery.suspects import Suspect
from clipdebias.probes.debiased.shortcuts import firm_probe

_MOST_CLASSES = 20  # with more, few have a background of their own, and concepts find those
_MENDED = 0.4  # the share of the loss that looking at the subject must win back
_SURE = 2.8  # standard errors


def background_suspect(clues: Clues, folds: np.ndarray) -> Iterator[Suspect]:
    """Only if the subject alone is right where the background misleads.

    When the subject fills the picture, the "background" holds the class, and images that are
    merely hard or mislabelled seem to go against it. But those are no easier without it.
    """
    if (parts := clues.parts) is None or len(clues.names) > _MOST_CLASSES:
        return
    behind, classes, learnt = parts.background, clues.classes, folds != NEVER_SEEN
    if len(np.unique(classes[learnt])) < len(clues.names):
        return

    def fit(rows: np.ndarray) -> np.ndarray:
        rows = rows[capped_sample(classes[rows], 20_000, np.random.RandomState(0))]
        return head_of(firm_probe(behind[rows], "classes").fit(behind[rows], classes[rows]))

    suggested = cross_fit(fit, behind, folds).scores.argmax(axis=1)
    against, usual = ((folds >= 0) & side for side in (suggested != classes, suggested == classes))
    if min(against.sum(), usual.sum()) < 2 * FEWEST_AGAINST:
        return
    whole, subject = (
        cross_fit(discriminant(X, classes), X, folds).scores.argmax(axis=1) == classes
        for X in (clues.whole, parts.foreground)
    )
    losses = [right[usual].mean() - right[against].mean() for right in (whole, subject)]
    won, lost = (subject & ~whole)[against].sum(), (whole & ~subject)[against].sum()
    if losses[1] > (1 - _MENDED) * losses[0] or won - lost <= _SURE * np.sqrt(won + lost):
        return
    namer, words = Namer(clues, np.flatnonzero(learnt)), {}
    for code in range(min(4, len(clues.names) - 1)):
        words[code] = namer(suggested[learnt] == code).words
    in_turn = list(
        dict.fromkeys(word for rank in zip(*words.values(), strict=False) for word in rank)
    )
    levels = [f"{name}-like background" for name in clues.names]
    yield Suspect("background", "background", suggested, levels, in_turn[:8], "background", 1, 0)
