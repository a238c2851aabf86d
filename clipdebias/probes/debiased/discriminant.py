"""A linear discriminant, in closed form, that is blind to the shortcut's directions."""

from dataclasses import dataclass

import numpy as np

from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.classes import Classes
from clipdebias._utils.labels import trust
from clipdebias._utils.spectrum import spectrum

_SHORTCUT_PENALTY = 100.0  # how much worse variance from the shortcut is than any other
_EFFECT_RIDGE = 0.05  # credits the class with whatever the data cannot tell from the shortcut


@dataclass(frozen=True)
class Moments:
    """Sums over rows, which add and subtract, so that one pass serves every fold."""

    counts: np.ndarray  # (groups,)
    sums: np.ndarray  # (groups, d)
    scatter: np.ndarray  # (d, d)

    @classmethod
    def of(
        cls, X: np.ndarray, rows: np.ndarray, groups: np.ndarray, origin: np.ndarray
    ) -> "Moments":
        """The moments of `X[rows]` about an origin near their mean, which keeps digits."""
        size, width = groups.max() + 1, X.shape[1]

        def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            part, members = widened(X[rows[block]]) - origin, groups[rows[block]]
            return Classes(members, size).sums(part), part.T @ part

        sums, scatter = np.zeros((size, width)), np.zeros((width, width))
        for its_sums, its_scatter in map_blocks(of_block, len(rows), width // 16):
            sums += its_sums
            scatter += its_scatter
        return cls(np.bincount(groups[rows], minlength=size), sums, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts + other.counts, self.sums + other.sums, self.scatter + other.scatter
        )

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts - other.counts, self.sums - other.sums, self.scatter - other.scatter
        )


@dataclass(frozen=True)
class Geometry:
    """The class means and the shortcut's effects, on the axes of the within-group covariance.

    One eigendecomposition serves every shrinkage, and the sensors.
    """

    axes: np.ndarray  # (d, d), as columns
    variances: np.ndarray  # in units of `typical`
    typical: float  # their mean
    classes: np.ndarray  # (classes, d)
    shortcuts: np.ndarray  # (values of all attributes, d)

    @classmethod
    def of(cls, moments: Moments, keys: np.ndarray) -> "Geometry":
        """`keys` holds each group's class and attribute codes."""
        means = moments.sums / np.maximum(moments.counts, 1)[:, None]
        within = (moments.scatter - moments.sums.T @ means) / moments.counts.sum()
        floor = 1e-6 * np.trace(moments.scatter) / moments.counts.sum() / len(within) or 1.0
        typical = max(np.trace(within) / len(within), floor)
        variances, axes = spectrum((within / typical).astype(np.float32))
        classes, shortcuts = (part @ axes for part in _effects(means, trust(moments.counts), keys))
        return cls(axes, variances.clip(0), typical, classes, shortcuts)

    def discriminant(self, shrinkage: float) -> np.ndarray:
        """The (classes, d + 1) head that scores the nearest class mean, intercept last.

        Distance is by the within-group covariance, plus `shrinkage` times its mean eigenvalue,
        plus the shortcut's covariance many times over.
        """
        centre = self.classes.mean(axis=0)
        whiten = (self.typical * (self.variances + shrinkage)) ** -0.5
        # The shortcut's covariance has low rank, so its part of the inverse comes from a thin SVD.
        _, sizes, directions = np.linalg.svd(self.shortcuts * whiten, full_matrices=False)
        removed = 1 - 1 / (1 + _SHORTCUT_PENALTY * sizes**2)
        targets = (self.classes - centre) * whiten
        weights = (targets - (targets @ directions.T * removed) @ directions) * whiten
        intercepts = -((self.classes + centre) * weights).sum(axis=1) / 2
        return np.column_stack([weights @ self.axes.T, intercepts])

    def sensors(self, count: int) -> np.ndarray:
        """(count, d) weights, whose scores rise with each of the attributes' first values."""
        return self.shortcuts[:count] / (self.typical * (self.variances + 1)) @ self.axes.T


def _effects(
    means: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Explain group means as a class mean plus an effect for each attribute's value.

    Returns the class means, and rows whose Gram matrix is the effects' covariance. Being
    additive, this fills in empty groups and needs no direction for each class.
    """
    class_design, *designs = (np.eye(codes.max() + 1)[codes] for codes in keys.T)
    design = np.hstack(
        [class_design, *(part - part.mean(axis=1, keepdims=True) for part in designs)]
    )
    values = np.array([part.shape[1] for part in designs], int)
    count = class_design.shape[1]
    ridge = np.where(np.arange(design.shape[1]) < count, 0, _EFFECT_RIDGE)
    weighted = design.T * weights
    effects = np.linalg.solve(weighted @ design + np.diag(ridge), weighted @ means)
    return effects[:count], effects[count:] / np.sqrt(np.repeat(values, values))[:, None]
