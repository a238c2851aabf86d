"""Examining the model that the user already has, through its answers alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from clipdebias.discovery.clues import Clues
from clipdebias.discovery.folds import draw_folds
from clipdebias.discovery.search import Discovery, discover
from clipdebias.io.rows import Rows

_ENOUGH_HELD_OUT = 100


@dataclass(frozen=True, eq=False)
class Examined:
    """Whose leaning the verdict is about: the user's model's, or else a plain classifier's."""

    clues: Clues
    found: Discovery
    scores: np.ndarray  # its own, for each class

    @property
    def is_users(self) -> bool:
        return self.clues.answers is not None


def examine_model(
    rows: Rows,
    clues: Clues,
    plain: np.ndarray,
    clusters: np.ndarray,
    ignore: Collection[str],
    seed: int,
) -> Examined | None:
    """This may look at test rows, so the saved classifier must learn nothing from it."""
    if rows.predictions is None:
        return None
    answers = np.column_stack([rows.predictions[name] for name in clues.names])
    judged = ~np.isnan(answers[:, 0])
    # A model is right on what it was trained on, which would hide its errors.
    if rows.split is not None and (judged & (rows.split != "train")).sum() >= _ENOUGH_HELD_OUT:
        judged &= rows.split != "train"
    answers = np.nan_to_num(answers)
    clues = replace(clues, answers=answers, reference=softmax(plain, axis=1))
    folds = draw_folds(clues.classes, clusters, judged, seed)
    return Examined(clues, discover(clues, plain, folds, ignore, seed), answers)
