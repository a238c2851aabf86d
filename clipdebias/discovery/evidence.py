"""Whether a suspect goes with the label, and whether a plain classifier leans on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2, norm, rankdata

from clipdebias._utils.labels import group_members, trust
from clipdebias.metrics.intervals import weighted_shares

Estimate = tuple[float, float, float]  # a value, and its 95% interval
FEWEST_IN_CLASS = 10  # a smaller class decides nothing
FEWEST_AGAINST = 5
_RARER = 0.6  # a value goes against its class where it is this much rarer than in another
_STRAYS = 0.02  # the share of a class that may cross a divide which is still called complete


class Table:
    """How many rows of each class have each value. Unknown values and tiny classes count as 0."""

    def __init__(
        self, values: np.ndarray, classes: np.ndarray, levels: int = 2, count: int = 0
    ) -> None:
        self.values, self.classes = values.astype(int), classes
        size = max(count, classes.max() + 1) * (levels + 1)
        cells = np.bincount(classes * (levels + 1) + self.values + 1, minlength=size)
        counts = cells.reshape(-1, levels + 1)[:, 1:]
        self.is_judged = counts.sum(axis=1) >= FEWEST_IN_CLASS
        self.counts = counts * self.is_judged[:, None]
        self.sizes = self.counts.sum(axis=1)
        self.shares = self.counts / self.sizes.clip(1)[:, None]

    @cached_property
    def sides(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The value that differs most, and masks of the classes where it is common and rare."""
        judged = self.shares[self.is_judged]
        top, bottom = judged.max(axis=0, initial=0), judged.min(axis=0, initial=1)
        is_common = self.shares > (top + bottom) / 2
        high, low = (self.is_judged[:, None] & side for side in (is_common, ~is_common))
        pooled = [(self.counts * s).sum(axis=0) / (self.sizes @ s + 2) for s in (high, low)]
        level = 1 if len(top) == 2 else int(np.argmax(pooled[0] - pooled[1]))
        return level, high[:, level], low[:, level]

    @cached_property
    def strength(self) -> Estimate:
        """How much more common that value is on one side than on the other."""
        return self.difference(*self.sides)

    def difference(self, level: int, *sides: np.ndarray) -> Estimate:
        if not all(self.sizes @ side for side in sides):
            return 0.0, 0.0, 1.0
        counts, sizes = np.array(sides) @ self.counts[:, level], np.array(sides) @ self.sizes
        return _clipped(weighted_shares(counts, sizes, np.array([1, -1])))

    @property
    def chance(self) -> float:
        """The p-value of Pearson's test that class and value are independent."""
        counts = self.counts[self.is_judged][:, self.counts.any(axis=0)]
        if min(counts.shape) < 2:
            return 1.0
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        freedom = (len(counts) - 1) * (counts.shape[1] - 1)
        return float(chi2.sf(((counts - expected) ** 2 / expected).sum(), freedom))

    @cached_property
    def is_unusual(self) -> np.ndarray:
        """For each class and value, whether the value speaks for another class."""
        is_rare = self.shares < _RARER * self.shares.max(axis=0)
        is_usual = self.shares == self.shares.max(axis=1, keepdims=True)
        return is_rare & ~is_usual & self.is_judged[:, None]

    @cached_property
    def against(self) -> np.ndarray:
        """The rows that go against it."""
        return self.is_unusual[self.classes, self.values] & (self.values >= 0)

    @cached_property
    def divide(self) -> list[int] | None:
        """Each class's camp, if it divides the classes with next to nothing crossing over."""
        links = csr_array((self.counts >= FEWEST_AGAINST) | (self.shares > _STRAYS))
        camps = connected_components(block_array([[None, links], [links.T, None]]), False)[1]
        of_class, of_value = np.split(camps, [len(self.counts)])
        is_common = (self.counts >= FEWEST_AGAINST).any(axis=0)
        crossing = self.counts[(of_class[:, None] != of_value) & is_common].sum()
        is_divided = (np.bincount(of_class, self.sizes) >= 2 * FEWEST_IN_CLASS).sum() > 1
        is_sealed = crossing < np.clip(self.sizes.sum() / 100, FEWEST_AGAINST, 2 * FEWEST_AGAINST)
        return of_class.tolist() if is_divided and is_sealed else None

    @property
    def is_complete(self) -> bool:
        return self.divide is not None


@dataclass(frozen=True)
class Reliance:
    loss: Estimate  # of accuracy, on the rows that go against it
    expected: float  # a steadier estimate of that loss
    chance: float  # the p-value


def weigh_reliance(table: Table, is_against: np.ndarray, margins: np.ndarray) -> Reliance | None:
    """Compare the rows that go against a suspect with the others of their class.

    `margins` are a classifier's, on rows that it never saw: above 0 where it is right. They show a
    lean on far fewer rows than errors do. None if too few rows go against it.
    """
    cells, tipped, evidence, variance = [], [], 0.0, 1e-12
    known = np.flatnonzero(table.values >= 0)
    for members in group_members(table.classes[known]):
        against, own = is_against[known[members]], margins[known[members]]
        if against.any() and not against.all():
            odd, rest = own[against], own[~against]
            cells.append([[(side > 0).sum(), len(side)] for side in (rest, odd)])
            # How many of the others would be wrong, if they were pushed as far as these are.
            tipped.append(np.mean(rest > 0) - np.mean(rest > np.median(rest) - np.median(odd)))
            # Van Elteren's test, which is Wilcoxon's within each class.
            ranks = rankdata(own) / (len(own) + 1)
            evidence += (0.5 - ranks[against]).sum()
            variance += len(odd) * len(rest) / (len(own) - 1) * ranks.var()
    if sum(odd_count for _, (_, odd_count) in cells) < FEWEST_AGAINST:
        return None
    right, sizes = np.array(cells).transpose(2, 0, 1)
    weights = trust(sizes[:, 1]) / trust(sizes[:, 1]).sum()  # so no large class hides a small one
    loss = _clipped(
        weighted_shares(right.ravel(), sizes.ravel(), np.outer(weights, [1, -1]).ravel())
    )
    expected = (loss[0] + weights @ tipped) / 2
    return Reliance(loss, float(expected), float(norm.sf(evidence / variance**0.5)))


def margins_of(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How far each row's own class is ahead of the best other."""
    rows, others = np.arange(len(scores)), scores.copy()
    others[rows, classes] = -np.inf
    return scores[rows, classes] - others.max(axis=1)


def _clipped(estimate: Estimate) -> Estimate:
    return estimate[0], max(-1.0, estimate[1]), min(1.0, estimate[2])
