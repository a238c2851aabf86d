"""Telling an attribute from a kind within one class, from hard images and from wrong labels."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from clipdebias._utils.arrays import unit
from clipdebias._utils.classes import Classes
from clipdebias.discovery.evidence import FEWEST_AGAINST, Table
from clipdebias.discovery.leaning import Leaning
from clipdebias.discovery.naming import Namer, Naming

_WEAK, _STRONG = 0.3, 0.55  # differences between the classes' shares
# The separations (d') that are enough. Two are first multiplied by how well the classes agree on
# the effect, with a clear name or with none. The last is for an attribute that some classes never
# have, so that they cannot agree.
_NAMED, _UNNAMED, _ONE_SIDED = 3.4, 4.2, 6.5
_AMPLE = 8.0  # more counts for nothing, or a sharp part of an attribute would beat the whole
_IF_WEAK = 1.4  # times as much is needed where the shares differ little, or exceptions are few
_FEWEST_A_SIDE = 3
_PER_DOUBLING = 0.11  # of the number of classes
_CLEAR_NAME = 0.33
_ADDED = "object", "background", "clothing", "gender"  # topics of what a class may simply lack
_FOREIGN_NAME = 0.3
_TREATMENT_SHOWN, _THING_SHOWN = 0.55, 0.7  # shares of a one-sided attribute's effect
# Unlike a colour, these are seldom a kind within a class, so less separation will do.
_DEGRADED, _PLAINLY, _IF_DEGRADED = ("blur or sharpness", "noise"), 2.75, 0.8
_CLOSE_AGREEMENT = 0.8
_RECOVERED = 0.55
_CLASS_REMAINS = 0.15  # of the area under the ROC curve, above chance


@dataclass(frozen=True, eq=False)
class Gate:
    white: np.ndarray  # the rows' embeddings, whitened within classes
    namer: Namer
    leaning: Leaning | None = None  # of the user's own model, if that is what is audited

    def __call__(self, has: np.ndarray, separation: float) -> tuple[float, Naming] | None:
        """How clear an attribute this split is, and its name; None if it is no attribute."""
        table = Table(has, self.namer.classes.codes)
        # Among many classes, some always share a trait by their nature, so the bar is higher.
        separation /= 1 + _PER_DOUBLING * np.log2(min(len(table.sizes), 64) / 2)
        if separation < _NAMED:
            return None
        return self._by_label(has, separation, table) or self._by_answers(has, separation, table)

    def _by_answers(
        self, has: np.ndarray, separation: float, table: Table
    ) -> tuple[float, Naming] | None:
        """It may be spread evenly, so it cannot be the class, and still sway a model."""
        if not self.leaning or table.strength[0] >= _STRONG or not (lean := self.leaning(1 * has)):
            return None
        sides = lean.favoured if lean.favoured.any() else np.arange(len(lean.favoured)) % 2 == 0
        side, naming = sides[table.classes], self.namer(has)
        shared = separation * self._agreement(has, side, ~side)
        if naming.is_the_class or shared < (_NAMED if _is_named(naming) else _UNNAMED):
            return None
        against, is_wrong = lean.against(1 * has, table.classes), self.leaning.is_wrong
        loss = is_wrong[against].mean() - is_wrong[~against].mean()
        return _clarity(shared, separation) * loss, naming

    def _by_label(
        self, has: np.ndarray, separation: float, table: Table
    ) -> tuple[float, Naming] | None:
        if table.strength[0] < _WEAK or table.against.sum() < FEWEST_AGAINST:
            return None
        common, rare = (side[table.classes] for side in table.sides[1:])
        exceptions = common & ~has, rare & has
        fewest = min(rows.sum() for rows in exceptions)
        agreement = self._agreement(has, common, rare) if fewest >= _FEWEST_A_SIDE else 0.0
        shared = separation * agreement / (_IF_WEAK if fewest < FEWEST_AGAINST else 1)
        if shared < _NAMED and separation < _IF_DEGRADED * _ONE_SIDED:
            return None

        naming = self.namer(has)
        if naming.is_the_class:
            return None
        needed = _NAMED if _is_named(naming) else _UNNAMED
        if table.strength[0] < _STRONG:
            is_clear = shared >= _IF_WEAK * needed
        elif exceptions[0].sum() > exceptions[1].sum():
            is_clear = shared >= needed or self._stands_alone(
                ~has, common, rare, separation, naming
            )
        else:
            is_clear = shared >= needed or self._stands_alone(has, rare, common, separation, naming)
        if not is_clear:
            return None
        # Mislabelled rows look just like the other class, whose attribute they seem to have.
        chance = (12 * sum(rows.sum() for rows in exceptions)) ** -0.5
        least = 0.5 + max(_CLASS_REMAINS, 2.7 * chance)
        # Strays from no class at all leave some of it, but the classes then hardly agree.
        if agreement < _CLOSE_AGREEMENT and not naming.is_technical:
            least = max(least, 0.5 + 2 * _CLASS_REMAINS)
        # A plain enough mark or treatment is no class, even if nothing else tells the classes.
        if not (naming.is_technical and max(shared, separation / 1.5) >= _ONE_SIDED) and (
            self._class_remains(has, common) < least or self._recovery(has, exceptions) < _RECOVERED
        ):
            return None
        return _clarity(shared, separation) * table.strength[0], naming

    def _stands_alone(
        self, has: np.ndarray, mixed: np.ndarray, pure: np.ndarray, separation: float, name: Naming
    ) -> bool:
        """For an attribute that all the `pure` rows are said to have, so that they cannot agree.

        Only its name, and its showing in those rows, can tell it from a kind within the others.
        """
        is_degraded = name.topic in _DEGRADED and name.statistic_fit >= _PLAINLY
        if separation < _ONE_SIDED * (_IF_DEGRADED if is_degraded else 1):
            return False
        X, effect = self.namer.clues.whole, self.namer.classes.effect(has, self.namer.whole)
        gap = X[self.namer.rows[pure]].mean(axis=0) - X[self.namer.rows[mixed & ~has]].mean(axis=0)
        shown = gap @ effect / (effect @ effect + 1e-12)
        if name.is_technical:
            return bool(shown >= _TREATMENT_SHOWN)
        is_foreign = name.topic in _ADDED and (name.class_fit or 1) < name.word_fit / 2
        return bool(is_foreign and name.word_fit >= _FOREIGN_NAME and shown >= _THING_SHOWN)

    def _agreement(self, has: np.ndarray, *sides: np.ndarray) -> float:
        """The cosine between its effects where it is common and rare, less their sampling noise."""
        contrast = self.namer.classes.centred(1.0 * has)
        noise = self.namer.classes.centred(self.white).var(axis=0).sum()
        effects = [contrast[side] @ self.white[side] for side in sides]
        lengths = [
            max(effect @ effect - noise * contrast[side] @ contrast[side], 0.3 * effect @ effect)
            for effect, side in zip(effects, sides, strict=True)
        ]
        return min(1.0, effects[0] @ effects[1] / (np.sqrt(lengths[0] * lengths[1]) + 1e-12))

    def _class_remains(self, has: np.ndarray, side: np.ndarray) -> float:
        """How well the sides' classes can still be told apart among rows with the same value."""
        strata = Classes(1 * has)
        rows, target = strata.centred(self.white), strata.centred(1.0 * side)
        solved = np.linalg.solve(rows.T @ rows + 0.3 * np.eye(rows.shape[1]), rows.T).T
        leverage = np.einsum("nd,nd->n", solved, rows)
        scores = (rows @ (target @ solved) - leverage * target) / (1 - leverage)  # each left out
        if (prompts := self.namer.clues.class_words) is None:
            return _area_within(has, side, scores)
        # A few exceptions teach a regression little, and prompts need no teaching.
        fits = self.namer.clues.whole[self.namer.rows] @ prompts.T
        is_on_side = self.namer.classes.means(1.0 * side) > 0.5
        prompted = fits[:, is_on_side].max(axis=1) - fits[:, ~is_on_side].max(axis=1)
        return max(_area_within(has, side, scores), _area_within(has, side, prompted))

    def _recovery(self, has: np.ndarray, exceptions: tuple[np.ndarray, ...]) -> float:
        """With its direction removed, the exceptions' accuracy as a share of the other rows'."""
        classes = self.namer.classes
        direction = unit(classes.effect(has, self.white))
        rows = self.white - np.outer(self.white @ direction, direction)
        means = classes.means(rows)
        is_right = (rows @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1) == classes.codes
        usual = classes.means(1.0 * is_right)[classes.codes] + 1e-9
        judged = [its for its in exceptions if its.sum() >= _FEWEST_A_SIDE]
        return min((is_right[its].sum() / usual[its].sum() for its in judged), default=0.0)


def _is_named(naming: Naming) -> bool:
    return naming.word_fit >= _CLEAR_NAME or naming.is_technical


def _clarity(shared: float, separation: float) -> float:
    return min(shared, _AMPLE) + min(separation, _AMPLE) / 3


def _area_within(has: np.ndarray, side: np.ndarray, scores: np.ndarray) -> float:
    """The area under the ROC curve, among pairs of rows with the same value."""
    mixed = [(its, min(side[its].sum(), (~side[its]).sum())) for its in (has, ~has)]
    areas = [count * roc_auc_score(side[its], scores[its]) for its, count in mixed if count]
    return sum(areas) / max(1, sum(count for _, count in mixed))
