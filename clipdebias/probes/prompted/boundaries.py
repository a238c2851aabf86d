"""Where the boundaries between prompted classes belong, judged from unlabelled rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr

_FEWEST_ROWS = 30  # of a pair of classes
_MOST_ROWS = 100_000  # plenty, and every pair of classes copies its own
_EM_STEPS = 100
_EVIDENCE, _STRONG_EVIDENCE = 3.0, 5.0  # of two clusters, in standard errors
_EVEN_SHARE, _FAIR_SHARE = 0.4, 0.15  # of a pair's rows
_LEAST_GAIN = 0.05  # in a class's recall: the Gaussians are too rough to promise less
_ALIGNED = 0.7  # the cosine at which clusters differ in little but what the prompts name


@dataclass(frozen=True)
class Contests:
    """Each row's best two classes, with a weight that falls as the gap between them grows."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    class_count: int

    @classmethod
    def of(cls, scores: np.ndarray) -> Contests:
        first, second = np.argpartition(-scores, 1, axis=1)[:, :2].T
        rows = np.arange(len(scores))
        gaps = scores[rows, first] - scores[rows, second]
        return cls(first, second, np.exp(-3 * gaps / (np.median(gaps) or 1)), scores.shape[1])

    def leads(self, scores: np.ndarray) -> np.ndarray:
        """How far each row's first class is ahead of its second, by these scores."""
        rows = np.arange(len(scores))
        return scores[rows, self.first] - scores[rows, self.second]

    def offsets(self, changes: np.ndarray) -> np.ndarray:
        """An offset for each class that changes the leads by these amounts, by least squares."""
        system, pull = 0.1 * np.eye(self.class_count), np.zeros(self.class_count)
        for own, other, sign in (self.first, self.second, 1), (self.second, self.first, -1):
            np.add.at(system, (own, own), self.weights)
            np.add.at(system, (own, other), -self.weights)
            np.add.at(pull, own, sign * self.weights * changes)
        return np.linalg.solve(system, pull)


def supported_offsets(rows: np.ndarray, prompts: np.ndarray, lift_smaller: bool) -> np.ndarray:
    """Offsets that move a boundary only where the rows on its two sides form two clusters.

    A class that few rows choose may be rare, absent or badly prompted. Only the last leaves a
    cluster for the boundary to cut through. With `lift_smaller`, a boundary may also move in
    favour of the smaller cluster, which trades plain accuracy for the worst group's.
    """
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    contests = Contests.of(rows @ prompts.T)
    low, high = np.sort([contests.first, contests.second], axis=0)
    pairs, pair_of_row = np.unique(np.column_stack([low, high]), axis=0, return_inverse=True)
    counts = np.bincount(contests.first, minlength=len(prompts))
    members = np.split(np.argsort(contests.first), counts.cumsum()[:-1])
    moves = np.zeros(len(pairs))
    for index in np.flatnonzero(counts[pairs].sum(axis=1) >= _FEWEST_ROWS):
        one, other = pairs[index]
        theirs = rows[np.concatenate([members[one], members[other]])]
        moves[index] = _boundary(theirs, prompts[other] - prompts[one], lift_smaller)
    return contests.offsets(moves[pair_of_row.ravel()] * np.where(contests.first == low, 1, -1))


def _boundary(rows: np.ndarray, direction: np.ndarray, lift_smaller: bool) -> float:
    """The score along `direction` at which two classes should part. The prompts say 0."""
    scores = (rows @ direction).astype(float)
    if scores.std() <= 1e-6 * np.abs(scores).max():
        return 0.0
    standard = (scores - scores.mean()) / scores.std()
    # Kurtosis less squared skewness is 3 for a bell, more for a lopsided one, and 1 for two points.
    evidence = (3 + np.mean(standard**3) ** 2 - np.mean(standard**4)) * (len(rows) / 24) ** 0.5
    if evidence < _EVIDENCE:
        return 0.0
    is_upper = _two_clusters(standard)
    share = is_upper.mean()
    gap = (is_upper / share - (1 - is_upper) / (1 - share)) @ rows / len(rows)
    distance = gap @ direction
    middle = scores.mean() + (0.5 - share) * distance
    spread = max(scores.var() - share * (1 - share) * distance**2, 1e-12) ** 0.5

    # Clusters that the prompts put in one class are most likely two kinds of it.
    is_aligned = distance > _ALIGNED * np.linalg.norm(gap) * np.linalg.norm(direction)
    if abs(middle) > distance / 2 and not is_aligned:
        return 0.0
    # A small cluster may also be an odd kind of the larger class, so it is not lightly favoured.
    least = _FAIR_SHARE if lift_smaller and evidence >= _STRONG_EVIDENCE else _EVEN_SHARE
    if (share if middle < 0 else 1 - share) < least:
        return 0.0
    doubt = 2 / (len(rows) * share * (1 - share)) ** 0.5  # about two standard errors of the middle
    reach = distance / 2 / spread
    gain = ndtr(reach) - ndtr(reach - abs(middle) / spread + doubt)
    return float(middle) if gain >= _LEAST_GAIN else 0.0


def _two_clusters(standard: np.ndarray) -> np.ndarray:
    """Each standardised score's chance of being in the upper of two Gaussians of one width."""
    is_upper = (standard > 0).astype(float)
    for _ in range(_EM_STEPS):
        share = is_upper.mean()
        upper = is_upper @ standard / is_upper.sum()
        lower = -upper * share / (1 - share)
        slope = (upper - lower) / max(1 + upper * lower, 1e-6)
        is_upper = expit(slope * (standard - (upper + lower) / 2) + logit(share))
    return is_upper
