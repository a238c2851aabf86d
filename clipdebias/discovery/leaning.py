"""Whether another model's answers follow an attribute, among images of the same true class."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import trust
from clipdebias.discovery.clues import Clues
from clipdebias.discovery.evidence import FEWEST_AGAINST

_SIGNIFICANT = 0.001  # for each suspect; the judge then shares its own bound among them all
_CONTRARY = 0.25  # of the gain on one side, which the other side may lose
_LEAST_HARDNESS = 0.1  # of accuracy


@dataclass(frozen=True, eq=False)
class Lean:
    """Either a value draws the answers to some classes, or it makes every class harder."""

    level: int
    favoured: np.ndarray  # a mask of the classes, with none if it only makes images harder
    is_unusual: np.ndarray  # for each class and value, whether the model is then misled
    chance: float

    def against(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self.is_unusual[classes, values] & (values >= 0)


def labels_of(answers: np.ndarray) -> np.ndarray:
    """The class that a model chose, or -1 where its answer is none of them."""
    return np.where(answers.any(axis=1), answers.argmax(axis=1), -1)


class Leaning:
    """A model's answers, less what the true class and the look of each image explain.

    Where a plain classifier hesitates too, the image is merely hard, and any honest model would.
    """

    def __init__(self, clues: Clues, rows: np.ndarray) -> None:
        assert clues.answers is not None and clues.reference is not None
        answers, reference, classes = (
            clues.answers[rows],
            clues.reference[rows],
            clues.classes[rows],
        )
        self.classes = Classes(classes, answers.shape[1])
        self.is_wrong = labels_of(answers) != classes
        theirs, ours = self.classes.centred(answers), self.classes.centred(reference)
        share = np.clip((theirs * ours).sum() / ((ours**2).sum() + 1e-9), 0, 1)
        self.answers, self.excess = (a.astype(np.float32) for a in (theirs, theirs - share * ours))

    def __call__(self, values: np.ndarray, levels: int = 2) -> Lean | None:
        tested = [self._test(values == level, values >= 0) for level in range(levels)]
        pulls, hardness = (np.array(part) for part in zip(*tested, strict=True))
        tries = 2 if pulls.shape == (2, 2) else pulls.size
        is_drawn = norm.sf(pulls) * tries < _SIGNIFICANT
        if is_drawn.any():
            # A tie goes to the second of two values, which is the one that a suspect's name fits.
            level = int(np.argmax(pulls.max(axis=1) + 1e-3 * (np.arange(levels) == 1)))
            if levels == 2:
                is_drawn[1 - level] = False
            is_unusual = ~is_drawn.T & (is_drawn.any(axis=1) | is_drawn.any(axis=0)[:, None])
            return Lean(level, is_drawn[level], is_unusual, float(norm.sf(pulls.max()) * tries))
        if (chance := float(norm.sf(hardness.max()) * levels)) < _SIGNIFICANT:
            level, nowhere = int(hardness.argmax()), np.zeros(pulls.shape[1], bool)
            return Lean(level, nowhere, np.outer(~nowhere, np.arange(levels) == level), chance)
        return None

    def _test(self, has: np.ndarray, is_known: np.ndarray) -> tuple[np.ndarray, float]:
        """In standard errors: how far it draws the answers to each class, and raises the errors."""
        classes = self.classes
        having, known = classes.sums(1.0 * has), classes.sums(1.0 * is_known)
        fewest = np.minimum(having, known - having)
        is_mixed = fewest >= FEWEST_AGAINST
        shares = having / known.clip(1)
        contrast = ((has - shares[classes.codes]) * is_known * is_mixed[classes.codes]).astype("f4")
        spread = classes.sums(contrast**2)

        def standard_errors(columns: np.ndarray) -> np.ndarray:
            # The larger of two variances, as each is too small for some sparse errors.
            pooled, direct = spread @ classes.means(columns**2), contrast**2 @ columns**2
            return contrast @ columns / np.sqrt(np.maximum(pooled, direct) + 1e-9)

        # An attribute that makes images harder also sends them to other classes, but it then
        # takes as many answers from each class as it gives.
        slopes = classes.sums(contrast[:, None] * self.answers) / (spread[:, None] + 1e-9)
        slopes *= trust(fewest)[:, None]
        own = slopes.diagonal()
        others = slopes.sum(axis=0) - own
        is_one_way = np.minimum(own, others) > -_CONTRARY * np.maximum(own, others)
        is_seen = is_mixed & (is_mixed.sum() > 1)
        errors = classes.centred(self.is_wrong.astype(np.float32))[:, None]
        is_harder = contrast @ errors[:, 0] > _LEAST_HARDNESS * spread.sum()
        # Both, because the plain classifier's own chance lean would pass for the opposite one.
        pulls = np.minimum(standard_errors(self.answers), standard_errors(self.excess))
        return pulls * is_one_way * is_seen, is_harder * standard_errors(errors)[0]
